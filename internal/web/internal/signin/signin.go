// Package signin lets readers prove through GitHub who they are and what they may read.
package signin

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/jonboulle/clockwork"
	"golang.org/x/oauth2"

	"github.com/retrial-ci/retrial/internal/web/internal/layout"
	"github.com/retrial-ci/retrial/internal/web/internal/seal"
	"github.com/retrial-ci/retrial/internal/web/internal/site"
)

const (
	loginPath   = "/auth/login"
	signOutPath = "/auth/logout"
	// sessionLife is that of the user's token.
	sessionLife = 8 * time.Hour
	attemptLife = 15 * time.Minute
	maxReturn   = 1000
)

// Config is what a Gate needs. Without ClientID and ClientSecret nobody can sign in.
type Config struct {
	Site                   site.Address
	GitHub                 site.GitHub
	ClientID, ClientSecret string
	Clock                  clockwork.Clock
	Logger                 *slog.Logger
}

// Gate keeps its sessions in cookies, so any replica can answer any request.
type Gate struct {
	Config
	oauth    oauth2.Config
	sessions seal.Cookie[session]
	attempts seal.Box[attempt]
	passes   passes
}

type session struct{ User, Token string }

// An attempt is a sign-in that is with GitHub.
type attempt struct{ State, Verifier, Return string }

// New returns a gate.
func New(config Config) *Gate {
	return &Gate{
		Config: config,
		oauth: oauth2.Config{
			ClientID: config.ClientID, ClientSecret: config.ClientSecret, RedirectURL: config.Site.String() + site.CallbackPath,
			Endpoint: oauth2.Endpoint{
				AuthURL:   config.GitHub.Web.String() + "/login/oauth/authorize",
				TokenURL:  config.GitHub.Web.String() + "/login/oauth/access_token",
				AuthStyle: oauth2.AuthStyleInParams,
			},
		},
		sessions: seal.Cookie[session]{
			Box: seal.NewBox[session](config.ClientSecret, "session", sessionLife, config.Clock), Name: "retrial-session", Site: config.Site,
		},
		attempts: seal.NewBox[attempt](config.ClientSecret, "sign-in", attemptLife, config.Clock),
	}
}

// Routes mounts sign-in and sign-out.
func (g *Gate) Routes(router gin.IRouter) {
	router.GET(loginPath, g.requireClient, g.login)
	router.GET(site.CallbackPath, g.requireClient, g.callback)
	router.POST(signOutPath, g.signOut)
}

// Reader returns who is signed in, or "", and the address that signs them out.
func (g *Gate) Reader(r *http.Request) (user, signOut string) {
	s, _ := g.session(r)
	return s.User, g.Site.Path(signOutPath)
}

func (g *Gate) configured() bool { return g.ClientID != "" && g.ClientSecret != "" }

// session trusts no cookie without a client secret, since anyone could seal one.
func (g *Gate) session(r *http.Request) (session, bool) {
	if !g.configured() {
		return session{}, false
	}
	return g.sessions.Get(r)
}

func (g *Gate) requireClient(c *gin.Context) {
	if !g.configured() {
		layout.Notice{
			Status: http.StatusForbidden, Title: "Sign-in is not set up",
			Text: "This page needs GitHub sign-in. The server's admin must set `RETRIAL_CLIENT_ID` and `RETRIAL_CLIENT_SECRET` " +
				"to the App's client id and a client secret, and give the App the callback URL `" + g.oauth.RedirectURL + "`.",
		}.Show(c)
	}
}

// loginURL is absolute, because the cookies must be set under the name to which GitHub returns.
func (g *Gate) loginURL(back string) string {
	return g.Site.String() + loginPath + "?" + url.Values{"return": {back}}.Encode()
}

// attemptCookie is one for each attempt, so that several tabs can sign in at once.
func (g *Gate) attemptCookie(state string) seal.Cookie[attempt] {
	return seal.Cookie[attempt]{Box: g.attempts, Name: "retrial-sign-in-" + state[:min(len(state), 8)], Site: g.Site}
}

func (g *Gate) login(c *gin.Context) {
	a := attempt{State: rand.Text(), Verifier: oauth2.GenerateVerifier(), Return: c.Query("return")}
	// With a slash after this site's address, no text can make it another site's.
	if !strings.HasPrefix(a.Return, "/") || len(a.Return) > maxReturn {
		a.Return = "/"
	}
	g.attemptCookie(a.State).Set(c.Writer, a)
	layout.Redirect(c, g.oauth.AuthCodeURL(a.State, oauth2.S256ChallengeOption(a.Verifier)))
}

func (g *Gate) callback(c *gin.Context) {
	cookie := g.attemptCookie(c.Query("state"))
	a, ok := cookie.Get(c.Request)
	if !ok || a.State != c.Query("state") {
		layout.Notice{
			Status: http.StatusBadRequest, Title: "This sign-in has expired",
			Text: "It was begun too long ago or in another browser, or cookies are blocked. Open the page's link again.",
		}.Show(c)
		return
	}
	cookie.Clear(c.Writer)
	failure := layout.Notice{Title: "You are not signed in", Next: layout.Link{Text: "Try again", URL: g.loginURL(a.Return)}}
	if c.Query("code") == "" {
		failure.Status, failure.Text = http.StatusForbidden, "The sign-in was declined on GitHub."
		failure.Show(c)
		return
	}
	s, err := g.exchange(c.Request.Context(), c.Query("code"), a.Verifier)
	if err != nil {
		g.Logger.Warn("sign-in failed", "error", err)
		failure.Status, failure.Text = http.StatusBadGateway, "GitHub did not confirm the sign-in."
		if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok && refusal.ErrorCode == "incorrect_client_credentials" {
			failure.Text = "GitHub refuses this server's client id or secret. Its admin must check `RETRIAL_CLIENT_ID` and `RETRIAL_CLIENT_SECRET`."
		}
		failure.Show(c)
		return
	}
	g.sessions.Set(c.Writer, s)
	layout.Redirect(c, g.Site.String()+a.Return)
}

func (g *Gate) exchange(ctx context.Context, code, verifier string) (session, error) {
	ctx, cancel := context.WithTimeout(ctx, site.Patience)
	defer cancel()
	token, err := g.oauth.Exchange(ctx, code, oauth2.VerifierOption(verifier))
	if err != nil {
		return session{}, err
	}
	user, _, err := g.GitHub.Client(token.AccessToken).Users.Get(ctx, "")
	return session{User: user.GetLogin(), Token: token.AccessToken}, err
}

func (g *Gate) signOut(c *gin.Context) {
	// Another site's form comes without the cookie, and so ends nothing.
	if _, ok := g.session(c.Request); ok {
		g.sessions.Clear(c.Writer)
	}
	layout.Notice{Status: http.StatusOK, Title: "You are signed out", Text: "You are still signed in to GitHub itself."}.Show(c)
}
