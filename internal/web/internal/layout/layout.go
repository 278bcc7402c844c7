// Package layout is the frame, the style and the headers that all pages share.
package layout

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"html/template"
	"io/fs"
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"
)

//go:embed layout.html *.css
var files embed.FS

// The style sheet is part of each page, and the policy admits it by its hash.
var (
	style       = readStyle()
	styleHash   = sha256.Sum256([]byte(style))
	problemPage = Parse(files, "layout.html", nil)
)

func readStyle() string {
	var all strings.Builder
	sheets, _ := fs.Glob(files, "*.css") // embedded files cannot fail
	for _, name := range sheets {
		sheet, _ := files.ReadFile(name)
		all.Write(sheet)
	}
	return all.String()
}

// Link is text with an optional address.
type Link struct{ Text, URL string }

// Page is what the frame shows around a page's own Data.
type Page struct {
	Title string
	// Trail leads from the top of the site to this page.
	Trail []Link
	// JSON is the address of the page's twin.
	JSON string
	// User is who is signed in, and SignOut is where the form posts to end that.
	User, SignOut string
	// Live reloads the page from time to time. Wide lets it fill the window.
	Live, Wide bool
	// FormTargets are the sources, besides this site, to which forms may lead.
	FormTargets string
	Data        any
}

// Templates are pages that call the templates "top" and "bottom" with their Page.
type Templates struct{ set *template.Template }

// Parse reads embedded templates, and panics at a mistake in them.
func Parse(pages fs.FS, pattern string, funcs template.FuncMap) Templates {
	set := template.New("").Funcs(funcs).Funcs(template.FuncMap{
		"style": func() template.CSS { return template.CSS(style) },
		"prose": prose,
	})
	template.Must(set.ParseFS(files, "layout.html"))
	return Templates{template.Must(set.ParseFS(pages, pattern))}
}

// prose escapes a sentence in which backticks mark code.
func prose(text string) template.HTML {
	var b strings.Builder
	for {
		before, rest, _ := strings.Cut(text, "`")
		code, after, closed := strings.Cut(rest, "`")
		if !closed {
			return template.HTML(b.String() + template.HTMLEscapeString(text))
		}
		b.WriteString(template.HTMLEscapeString(before) + "<code>" + template.HTMLEscapeString(code) + "</code>")
		text = after
	}
}

// Render answers with a whole page, or with none of it.
func (t Templates) Render(c *gin.Context, status int, name string, page Page) {
	var body bytes.Buffer
	if err := t.set.ExecuteTemplate(&body, name, page); err != nil {
		c.String(http.StatusInternalServerError, "The page could not be drawn: %v\n", err)
		return
	}
	protect(c, page.FormTargets)
	c.Data(status, "text/html; charset=utf-8", body.Bytes())
}

// Protect sets the headers for an answer that is no page.
func Protect(c *gin.Context) { protect(c, "") }

func protect(c *gin.Context, formTargets string) {
	c.Header("Content-Security-Policy", strings.TrimSpace("default-src 'none'; style-src 'sha256-"+
		base64.StdEncoding.EncodeToString(styleHash[:])+
		"'; img-src data:; base-uri 'none'; frame-ancestors 'none'; form-action 'self' "+formTargets))
	// Addresses hold secrets, so they go to no other site, cache or index.
	c.Header("Referrer-Policy", "same-origin")
	c.Header("Cache-Control", "no-store")
	c.Header("X-Robots-Tag", "noindex")
	c.Header("X-Content-Type-Options", "nosniff")
}

// Redirect sends the browser on.
func Redirect(c *gin.Context, address string) {
	Protect(c)
	c.Redirect(http.StatusSeeOther, address)
	c.Abort()
}

const twinKey = "retrial.twin"

// Twin returns the last part of a path without ".json". If it had that ending, the request is answered in JSON.
func Twin(c *gin.Context, part string) string {
	name, twin := strings.CutSuffix(part, ".json")
	c.Set(twinKey, twin)
	return name
}

// IsTwin says whether the request is answered in JSON.
func IsTwin(c *gin.Context) bool { return c.GetBool(twinKey) }

// Notice is a page that only says something, most often why there is no other.
type Notice struct {
	Status int
	Title  string
	// Text is whole sentences, in which backticks mark code.
	Text string
	// Next is a way on. Submit is one that takes a POST.
	Next, Submit Link
}

// Show answers with the notice.
func (n Notice) Show(c *gin.Context) {
	defer c.Abort()
	if IsTwin(c) {
		Protect(c)
		c.JSON(n.Status, struct {
			Error string `json:"error"`
		}{n.Title + ". " + n.Text})
		return
	}
	problemPage.Render(c, n.Status, "notice", Page{Title: n.Title, Data: n})
}
