package fakegithub

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

const userTokenValid = 8 * time.Hour

// A grant is what an OAuth code stands for.
type grant struct {
	user, redirect, challenge string
	expires                   time.Time
}

// SignIn says who is at the browser, "octocat" at first. That user agrees to every
// OAuth request at once. With "" the request is denied.
func (s *Server) SignIn(user string) { s.set(func() { s.visitor = user }) }

// SetCallbackURLs says where OAuth may send a user back to, for an App that no manifest made.
func (s *Server) SetCallbackURLs(urls ...string) { s.set(func() { s.app.CallbackURLs = urls }) }

func (s *Server) authorizeUser(request *http.Request) reply {
	if s.app.ID == 0 || request.FormValue("client_id") != s.app.ClientID || len(s.app.CallbackURLs) == 0 {
		return errorPage(http.StatusNotFound, "No App with a callback URL has this client id.")
	}
	redirect, state := cmp.Or(request.FormValue("redirect_uri"), s.app.CallbackURLs[0]), request.FormValue("state")
	if !slices.Contains(s.app.CallbackURLs, redirect) {
		return errorPage(http.StatusBadRequest, "The redirect_uri is not associated with this application.")
	}
	if s.visitor == "" {
		return redirectTo(redirect, map[string]string{"error": "access_denied", "state": state})
	}
	code := secret("")
	s.grants[code] = grant{s.visitor, redirect, request.FormValue("code_challenge"), s.now().Add(10 * time.Minute)}
	return redirectTo(redirect, map[string]string{"code": code, "state": state})
}

// exchangeCode answers as GitHub does: with 200 even for an error, and as a form unless JSON is asked for.
func (s *Server) exchangeCode(request *http.Request) reply {
	answer := s.userToken(request)
	if strings.Contains(request.Header.Get("Accept"), "json") {
		return ok(answer)
	}
	form := url.Values{}
	for key, value := range answer {
		form.Set(key, fmt.Sprint(value))
	}
	return ok([]byte(form.Encode())).with("Content-Type", "application/x-www-form-urlencoded")
}

func (s *Server) userToken(request *http.Request) object {
	var fields map[string]string
	if strings.Contains(request.Header.Get("Content-Type"), "json") && json.NewDecoder(request.Body).Decode(&fields) != nil {
		return object{"error": "invalid_request"}
	}
	field := func(name string) string { return cmp.Or(fields[name], request.FormValue(name)) }
	id, password, _ := request.BasicAuth()
	if s.app.ID == 0 || cmp.Or(id, field("client_id")) != s.app.ClientID || cmp.Or(password, field("client_secret")) != s.app.ClientSecret {
		return object{"error": "incorrect_client_credentials"}
	}
	g, proof := s.grants[field("code")], sha256.Sum256([]byte(field("code_verifier")))
	delete(s.grants, field("code"))
	switch {
	case s.now().After(g.expires), g.challenge != "" && g.challenge != base64.RawURLEncoding.EncodeToString(proof[:]):
		return object{"error": "bad_verification_code"}
	case cmp.Or(field("redirect_uri"), g.redirect) != g.redirect:
		return object{"error": "redirect_uri_mismatch"}
	}
	raw := secret("ghu_")
	s.tokens[raw] = &token{user: g.user, permissions: s.app.Permissions, expires: s.now().Add(userTokenValid)}
	return object{"access_token": raw, "token_type": "bearer", "scope": "", "expires_in": int(userTokenValid.Seconds())}
}

func (s *Server) getUser(c *call) reply {
	if c.token.user == "" {
		return forbidden()
	}
	return ok(s.userJSON(c.token.user))
}
