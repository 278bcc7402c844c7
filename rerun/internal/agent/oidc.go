package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/retrial-ci/retrial/internal/client"
	"github.com/retrial-ci/retrial/internal/framework"
	"github.com/retrial-ci/retrial/internal/protocol"
)

// exchangeLimit stays within the life of an Actions OIDC token.
const exchangeLimit = 4 * time.Minute

// exchange trades the Actions run's identity for a token. The server takes it
// once, so code that runs later and asks Actions for another gains nothing.
func (a *agent) exchange(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, exchangeLimit)
	defer cancel()
	anonymous, err := client.New(a.Server, "")
	if err != nil {
		return "", err
	}
	address, err := url.Parse(framework.Getenv(a.Env, "ACTIONS_ID_TOKEN_REQUEST_URL"))
	if err != nil || address.Host == "" {
		return "", errors.New("the job was given no OIDC token: the workflow needs the permission id-token: write")
	}
	idToken, err := persist(ctx, a.Logger, func() (string, error) { return a.idToken(ctx, *address) })
	if err != nil {
		return "", err
	}
	return persist(ctx, a.Logger, func() (string, error) {
		return anonymous.Exchange(ctx, protocol.Exchange{Dispatch: a.Dispatch, IDToken: idToken})
	})
}

func (a *agent) idToken(ctx context.Context, address url.URL) (string, error) {
	query := address.Query()
	query.Set("audience", strings.TrimSuffix(a.Server, "/"))
	address.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+framework.Getenv(a.Env, "ACTIONS_ID_TOKEN_REQUEST_TOKEN"))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", fmt.Errorf("get the OIDC token: %w", err)
	}
	defer response.Body.Close()
	var answer struct {
		Value string `json:"value"`
	}
	if json.NewDecoder(response.Body).Decode(&answer) != nil || answer.Value == "" {
		return "", fmt.Errorf("get the OIDC token: %w", &client.Refusal{Status: response.StatusCode, Message: "no token"})
	}
	return answer.Value, nil
}
