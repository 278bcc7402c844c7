package fakegithub

import (
	"bytes"
	"html/template"
	"net/url"
	"slices"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	renderer "github.com/yuin/goldmark/renderer/html"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// The elements that a comment may hold. Others are dropped, and their text stays.
var commentElements = strings.Fields(`a b blockquote br code del details div em h1 h2 h3 h4 h5 h6 hr i kbd li ol p pre
	span strong sub summary sup table tbody td th thead tr ul`)

// renderMarkdown renders a comment about as GitHub does: GFM with hard line breaks, then a list of allowed HTML.
func renderMarkdown(source string) (template.HTML, error) {
	var raw bytes.Buffer
	markdown := goldmark.New(goldmark.WithExtensions(extension.GFM), goldmark.WithRendererOptions(renderer.WithUnsafe(), renderer.WithHardWraps()))
	if err := markdown.Convert([]byte(source), &raw); err != nil {
		return "", err
	}
	nodes, err := html.ParseFragment(&raw, &html.Node{Type: html.ElementNode, Data: "div", DataAtom: atom.Div})
	var clean strings.Builder
	for _, node := range nodes {
		sanitize(&clean, node)
	}
	return template.HTML(clean.String()), err
}

func sanitize(clean *strings.Builder, node *html.Node) {
	if node.Type == html.TextNode {
		clean.WriteString(html.EscapeString(node.Data))
	}
	allowed := node.Type == html.ElementNode && slices.Contains(commentElements, node.Data)
	if allowed {
		clean.WriteString("<" + node.Data)
		for _, attribute := range node.Attr {
			if attribute.Key == "open" || attribute.Key == "href" && webLink(attribute.Val) {
				clean.WriteString(" " + attribute.Key + `="` + html.EscapeString(attribute.Val) + `"`)
			}
		}
		clean.WriteString(">")
	}
	for child := range node.ChildNodes() {
		sanitize(clean, child)
	}
	if allowed && node.Data != "br" && node.Data != "hr" {
		clean.WriteString("</" + node.Data + ">")
	}
}

func webLink(address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && slices.Contains([]string{"", "http", "https", "mailto"}, parsed.Scheme)
}
