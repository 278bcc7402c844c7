// Package access issues and checks the credentials of runners.
package access

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/retrial-ci/retrial/bot/internal/core"
	"github.com/retrial-ci/retrial/internal/protocol"
	"github.com/retrial-ci/retrial/internal/store"
	"github.com/retrial-ci/retrial/internal/store/ledger"
)

// A token is a prefix, an id, an underscore and a secret.
const (
	agentPrefix    = "retrial_runner_"
	dispatchPrefix = "retrial_job_"
)

// ErrUnknown says that a credential is wrong, revoked or spent.
var ErrUnknown = errors.New("the runner token is not known here: it is mistyped, revoked, or for another server")

// Caller is a runner that has shown a credential.
type Caller struct {
	// ID identifies the credential, and may be logged.
	ID    string
	Grant protocol.Grant
	// Job is set for a workflow run, which may lease that job and no other.
	Job string
}

// Hash returns what is stored in place of a secret. Secrets are random, so it needs no salt.
func Hash(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// Matches says whether a secret has the hash.
func Matches(secret, hash string) bool {
	return secret != "" && subtle.ConstantTimeCompare([]byte(Hash(secret)), []byte(hash)) == 1
}

// Allows says whether a grant covers a repository.
func Allows(grant protocol.Grant, repository string) bool {
	owner, _, _ := strings.Cut(repository, "/")
	return len(grant.Repositories) == 0 || slices.ContainsFunc(grant.Repositories, func(allowed string) bool {
		return strings.EqualFold(allowed, repository) || strings.EqualFold(allowed, owner+"/*")
	})
}

// Tokens is the register of credentials.
type Tokens struct {
	*core.Core
	// Shared, if set, is a token for any repository and label.
	Shared string
}

// Authenticate returns the holder of a token, or ErrUnknown.
func (t Tokens) Authenticate(ctx context.Context, token string) (Caller, error) {
	if Matches(token, Hash(t.Shared)) {
		return Caller{ID: "shared"}, nil
	}
	if rest, ok := strings.CutPrefix(token, agentPrefix); ok {
		id, _, _ := strings.Cut(rest, "_")
		stored, err := t.Ledger.Tokens.Find(ctx, id)
		if err != nil || Matches(token, stored.Hash) {
			return Caller{ID: id, Grant: stored.Grant}, err
		}
	}
	if rest, ok := strings.CutPrefix(token, dispatchPrefix); ok {
		id, _, _ := strings.Cut(rest, "_")
		inv, err := t.Ledger.Investigations.Find(ctx, core.InvestigationOf(id))
		if err != nil {
			return Caller{}, err
		}
		if job := inv.Job; job != nil && job.ID == id && job.Dispatch != nil && Matches(token, job.Dispatch.Hash) {
			return Caller{ID: id, Job: id, Grant: protocol.Grant{Repositories: []string{inv.Repository.Name}}}, nil
		}
	}
	return Caller{}, ErrUnknown
}

var repositoryName = regexp.MustCompile(`^[\w.-]+/(\*|[\w.-]+)$`)

// Issue makes a token.
func (t Tokens) Issue(ctx context.Context, request protocol.TokenRequest) (protocol.IssuedToken, error) {
	for _, repository := range request.Repositories {
		if !repositoryName.MatchString(repository) {
			return protocol.IssuedToken{}, core.Invalidf("the repository %q is not of the form owner/name or owner/*", repository)
		}
	}
	if slices.ContainsFunc(request.Labels, func(label string) bool { return strings.TrimSpace(label) == "" }) {
		return protocol.IssuedToken{}, core.Invalidf("a label is empty")
	}
	request.Labels = core.Labels(request.Labels)
	token := protocol.Token{ID: strings.ToLower(rand.Text()[:10]), TokenRequest: request, Created: t.Clock.Now().UTC()}
	secret := agentPrefix + token.ID + "_" + rand.Text()
	err := t.Ledger.Tokens.Put(ctx, token.ID, ledger.Token{Token: token, Hash: Hash(secret)})
	return protocol.IssuedToken{Token: token, Secret: secret}, err
}

// List returns the tokens, oldest first.
func (t Tokens) List(ctx context.Context) ([]protocol.Token, error) {
	tokens := []protocol.Token{}
	for stored, err := range t.Ledger.Tokens.All(ctx) {
		if err != nil {
			return nil, err
		}
		tokens = append(tokens, stored.Value.Token)
	}
	slices.SortStableFunc(tokens, func(a, b protocol.Token) int { return a.Created.Compare(b.Created) })
	return tokens, nil
}

// Revoke ends a token. Its runners lose their jobs at their next request.
func (t Tokens) Revoke(ctx context.Context, id string) error {
	_, err := t.Ledger.Tokens.Get(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return fmt.Errorf("token %q: %w", id, err)
	}
	if err != nil {
		return err
	}
	return t.Ledger.Tokens.Delete(ctx, id)
}
