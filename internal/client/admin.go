package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/retrial-ci/retrial/internal/protocol"
)

// IssueToken makes a runner token.
func (c *Client) IssueToken(ctx context.Context, request protocol.TokenRequest) (protocol.IssuedToken, error) {
	return post[protocol.IssuedToken](ctx, c, protocol.PathTokens, request)
}

// Tokens lists the runner tokens.
func (c *Client) Tokens(ctx context.Context) ([]protocol.Token, error) {
	return call[[]protocol.Token](ctx, c, http.MethodGet, protocol.PathTokens, nil)
}

// RevokeToken deletes a runner token.
func (c *Client) RevokeToken(ctx context.Context, id string) error {
	_, err := call[struct{}](ctx, c, http.MethodDelete, protocol.PathTokens+"/"+url.PathEscape(id), nil)
	return err
}

// Parked lists the work that failed too often.
func (c *Client) Parked(ctx context.Context) ([]protocol.Parked, error) {
	return call[[]protocol.Parked](ctx, c, http.MethodGet, protocol.PathParked, nil)
}

// Retry queues parked work again, and returns what it queued.
func (c *Client) Retry(ctx context.Context, retry protocol.Retry) ([]protocol.Parked, error) {
	return post[[]protocol.Parked](ctx, c, protocol.PathRetry, retry)
}
