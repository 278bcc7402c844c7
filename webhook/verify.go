package webhook

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"strings"
)

const (
	signatureHeader = "X-Hub-Signature-256"
	// maxBody is the size above which GitHub sends nothing.
	maxBody = 25 << 20
	// maxPreallocation bounds the memory that a mere Content-Length can claim.
	maxPreallocation = 256 << 10
	// maxDiscarded bounds what is read of a refused body.
	maxDiscarded = 2 * maxBody
)

// verifiedBody returns the body if its signature is right, or else the refusal.
func (h *handler) verifiedBody(w http.ResponseWriter, r *http.Request) ([]byte, *answer) {
	// A sender that is still writing would see a broken pipe in place of the refusal.
	defer func() { _, _ = io.CopyN(io.Discard, r.Body, maxDiscarded) }()
	tooLarge := &answer{status: http.StatusRequestEntityTooLarge, text: "the body is over 25 MiB"}
	if r.ContentLength > maxBody {
		return nil, tooLarge
	}
	digits, named := strings.CutPrefix(r.Header.Get(signatureHeader), "sha256=")
	signature, err := hex.DecodeString(digits)
	if !named || err != nil || len(signature) != sha256.Size {
		return nil, &answer{status: http.StatusUnauthorized, text: signatureHeader + " is missing or malformed: give the App a webhook secret"}
	}
	var secret string
	if h.secret != nil {
		secret = h.secret()
	}
	if secret == "" {
		return nil, &answer{status: http.StatusServiceUnavailable, text: "the server has no webhook secret yet"}
	}
	body := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), maxPreallocation)+bytes.MinRead))
	if _, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, maxBody)); err != nil {
		if _, over := errors.AsType[*http.MaxBytesError](err); over {
			return nil, tooLarge
		}
		return nil, &answer{status: http.StatusBadRequest, text: "the body could not be read", cause: err}
	}
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(body.Bytes())
	if !hmac.Equal(signature, mac.Sum(nil)) {
		return nil, &answer{status: http.StatusUnauthorized, text: "the signature does not match the webhook secret"}
	}
	return body.Bytes(), nil
}
