package seal

import (
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"

	"github.com/retrial-ci/retrial/internal/web/internal/site"
)

func TestOnlyTheSameSecretAndPurposeOpenAValue(t *testing.T) {
	clock := clockwork.NewFakeClock()
	box := func(secret, purpose string) Box[string] { return NewBox[string](secret, purpose, time.Hour, clock) }
	sealed := box("s", "p").Seal("token")
	if value, _ := box("s", "p").Open(sealed); value != "token" {
		t.Errorf("another replica reads %q", value)
	}
	refuses := func(why string, b Box[string], text string) {
		if value, ok := b.Open(text); ok || value != "" {
			t.Errorf("%s: read %q", why, value)
		}
	}
	refuses("another secret", box("t", "p"), sealed)
	refuses("another purpose", box("s", "q"), sealed)
	refuses("cut short", box("s", "p"), sealed[:len(sealed)-4])
	refuses("empty", box("s", "p"), "")
	clock.Advance(time.Hour)
	refuses("expired", box("s", "p"), sealed)
}

func TestCookieOverTLS(t *testing.T) {
	address, _ := site.Parse("https://retrial.example")
	answer := httptest.NewRecorder()
	Cookie[bool]{Box: NewBox[bool]("s", "p", time.Hour, clockwork.NewFakeClock()), Name: "n", Site: address}.Set(answer, true)
	if got := answer.Header().Get("Set-Cookie"); !strings.HasPrefix(got, "__Host-n=") || !strings.HasSuffix(got, "Path=/; Max-Age=3600; HttpOnly; Secure; SameSite=Lax") {
		t.Errorf("got %s", got)
	}
}
