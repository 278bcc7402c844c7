package fakegithub

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"maps"
	"math/big"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v4"
)

const (
	issuerPath    = "/_services/token"
	issuerKeyID   = "stand-in"
	identityValid = 5 * time.Minute
)

var issuerKey = sync.OnceValues(newKey)

// Claims are those of an OIDC token.
type Claims map[string]any

// Issuer is the issuer of the Actions OIDC tokens.
func (s *Server) Issuer() string { return s.url + issuerPath }

// Env returns the variables that Actions gives the dispatched job. The two that
// fetch an OIDC token are there only if the workflow has id-token: write.
func (d Dispatch) Env() []string {
	run, s := d.Run, d.Run.repo.s
	env := []string{"GITHUB_ACTIONS=true", "GITHUB_EVENT_NAME=workflow_dispatch", "GITHUB_SERVER_URL=" + s.url,
		"GITHUB_API_URL=" + s.APIURL(), "GITHUB_REPOSITORY=" + run.repo.FullName(), "GITHUB_SHA=" + run.HeadSHA,
		"GITHUB_REF=refs/heads/" + d.Branch, fmt.Sprint("GITHUB_RUN_ID=", run.ID)}
	if d.requestToken != "" {
		env = append(env, "ACTIONS_ID_TOKEN_REQUEST_URL="+s.Issuer()+"/request?api-version=2.0",
			"ACTIONS_ID_TOKEN_REQUEST_TOKEN="+d.requestToken)
	}
	return env
}

// IDToken signs an OIDC token for the run. The changes replace its claims, and a nil value removes one.
func (run *WorkflowRun) IDToken(audience string, changes Claims) (signed string) {
	run.repo.s.step(func() (err error) {
		signed, err = run.idToken(audience, changes)
		return err
	})
	return signed
}

func (run *WorkflowRun) idToken(audience string, changes Claims) (string, error) {
	r, s := run.repo, run.repo.s
	ref, now, ownerID := "refs/heads/"+run.branch, s.now(), s.account(r.Owner).id
	if run.event == "pull_request" && run.pull != nil {
		ref = run.pull.ref("merge")
	}
	if audience == "" {
		audience = s.url + "/" + r.Owner
	}
	workflowRef := r.FullName() + "/" + run.path + "@" + ref
	claims := jwt.MapClaims{
		"iss": s.Issuer(), "aud": audience, "jti": rand.Text(),
		"iat": now.Unix(), "nbf": now.Add(-identityValid).Unix(), "exp": now.Add(identityValid).Unix(),
		"sub":        fmt.Sprintf("repo:%s@%d/%s@%d:ref:%s", r.Owner, ownerID, r.Name, r.ID, ref),
		"repository": r.FullName(), "repository_id": fmt.Sprint(r.ID), "repository_visibility": r.visibility(),
		"repository_owner": r.Owner, "repository_owner_id": fmt.Sprint(ownerID),
		"run_id": fmt.Sprint(run.ID), "run_number": fmt.Sprint(run.number), "run_attempt": fmt.Sprint(run.attempt),
		"event_name": run.event, "actor": run.actor, "ref": ref, "ref_type": "branch", "sha": run.TestedSHA,
		"workflow": run.name, "workflow_ref": workflowRef, "workflow_sha": run.TestedSHA,
		"job_workflow_ref": workflowRef, "job_workflow_sha": run.TestedSHA, "runner_environment": "self-hosted",
	}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	key, err := issuerKey()
	if err != nil {
		return "", err
	}
	t := jwt.NewWithClaims(jwt.SigningMethodRS256, claims)
	t.Header["kid"] = issuerKeyID
	return t.SignedString(key)
}

func (s *Server) discover(*http.Request) reply {
	return ok(object{"issuer": s.Issuer(), "jwks_uri": s.Issuer() + "/.well-known/jwks",
		"subject_types_supported": []string{"public", "pairwise"}, "response_types_supported": []string{"id_token"},
		"id_token_signing_alg_values_supported": []string{"RS256"}, "scopes_supported": []string{"openid"}})
}

func issuerKeys(*http.Request) reply {
	key, err := issuerKey()
	if err != nil {
		return broken(err)
	}
	encode := base64.RawURLEncoding.EncodeToString
	return ok(object{"keys": []object{{"kty": "RSA", "alg": "RS256", "use": "sig", "kid": issuerKeyID,
		"n": encode(key.N.Bytes()), "e": encode(big.NewInt(int64(key.E)).Bytes())}}})
}

// requestIDToken serves a dispatched job for as long as its run lasts.
func (s *Server) requestIDToken(request *http.Request) reply {
	_, credential, _ := strings.Cut(request.Header.Get("Authorization"), " ")
	for _, r := range s.repos {
		d := find(r.dispatches, func(d *Dispatch) bool { return d.requestToken == credential && d.Run.conclusion == "" })
		if d == nil || credential == "" {
			continue
		}
		signed, err := d.Run.idToken(request.FormValue("audience"), nil)
		if err != nil {
			return broken(err)
		}
		return ok(object{"value": signed})
	}
	return refuse(http.StatusUnauthorized, "The request token is not that of a running job")
}
