// Package seal leaves values with a browser, which can neither read nor change them.
package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"time"

	"github.com/jonboulle/clockwork"

	"github.com/retrial-ci/retrial/internal/web/internal/site"
)

// Box seals values for one purpose. Every replica with the same secret can open them.
type Box[T any] struct {
	cipher cipher.AEAD
	clock  clockwork.Clock
	life   time.Duration
}

type envelope[T any] struct {
	Value   T     `json:"v"`
	Expires int64 `json:"e"`
}

// NewBox returns a box whose values last for life. The secret must be unguessable.
func NewBox[T any](secret, purpose string, life time.Duration, clock clockwork.Clock) Box[T] {
	key := must(hkdf.Key(sha256.New, []byte(secret), nil, "retrial "+purpose, 32))
	return Box[T]{must(cipher.NewGCMWithRandomNonce(must(aes.NewCipher(key)))), clock, life}
}

// must is for calls that fail only on a wrong constant or type.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Seal returns text that is fit for a cookie or a URL.
func (b Box[T]) Seal(value T) string {
	plain := must(json.Marshal(envelope[T]{value, b.clock.Now().Add(b.life).Unix()}))
	return base64.RawURLEncoding.EncodeToString(b.cipher.Seal(nil, nil, plain, nil))
}

// Open returns false for text that has expired or that this box did not seal.
func (b Box[T]) Open(text string) (value T, ok bool) {
	sealed, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil {
		return value, false
	}
	var e envelope[T]
	plain, err := b.cipher.Open(nil, nil, sealed, nil)
	if err != nil || json.Unmarshal(plain, &e) != nil || b.clock.Now().Unix() >= e.Expires {
		return value, false
	}
	return e.Value, true
}

// Cookie keeps a sealed value in the browser.
type Cookie[T any] struct {
	Box  Box[T]
	Name string
	Site site.Address
}

// Get returns the request's value.
func (c Cookie[T]) Get(r *http.Request) (value T, ok bool) {
	cookie, err := r.Cookie(c.name())
	if err != nil {
		return value, false
	}
	return c.Box.Open(cookie.Value)
}

// Set stores a value.
func (c Cookie[T]) Set(w http.ResponseWriter, value T) {
	c.write(w, c.Box.Seal(value), int(c.Box.life.Seconds()))
}

// Clear removes the cookie.
func (c Cookie[T]) Clear(w http.ResponseWriter) { c.write(w, "", -1) }

func (c Cookie[T]) write(w http.ResponseWriter, value string, maxAge int) {
	http.SetCookie(w, &http.Cookie{
		Name: c.name(), Value: value, Path: "/", MaxAge: maxAge,
		HttpOnly: true, Secure: c.Site.Secure(), SameSite: http.SameSiteLaxMode,
	})
}

// name has the prefix that stops a sibling domain from planting the cookie, where browsers allow it.
func (c Cookie[T]) name() string {
	if c.Site.Secure() {
		return "__Host-" + c.Name
	}
	return c.Name
}
