package fakegithub

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"time"
)

// Fault is a way in which GitHub lets a client down.
type Fault string

// The faults.
const (
	// ServerError answers 500, 502 or 503.
	ServerError Fault = "server-error"
	// PrimaryLimit answers 403 with no quota left until X-RateLimit-Reset.
	PrimaryLimit Fault = "primary-limit"
	// SecondaryLimit answers 403, and TooManyRequests 429, with Retry-After.
	SecondaryLimit  Fault = "secondary-limit"
	TooManyRequests Fault = "too-many-requests"
	// ExpiredToken ends the installation token that the request carries.
	ExpiredToken Fault = "expired-token"
	// LateLog answers 404 to a request for a job's log.
	LateLog Fault = "late-log"
	// LostReply carries out a write, such as a new comment, and drops the connection unanswered.
	LostReply Fault = "lost-reply"
	// DroppedDelivery fails a delivery before it reaches the hook.
	DroppedDelivery Fault = "dropped-delivery"
)

// The order in which faults are drawn for an API request.
var requestFaults = []Fault{ServerError, PrimaryLimit, SecondaryLimit, TooManyRequests, ExpiredToken, LateLog, LostReply}

// Faults strike at random. The same seed and the same requests, in the same order, give the same faults.
type Faults struct {
	Seed uint64
	// Rates are chances from 0 to 1, for each request or delivery that the fault can strike.
	Rates map[Fault]float64
	// RetryAfter is how long a limit asks the client to wait: whole seconds, and at least one.
	RetryAfter time.Duration
}

const hourlyQuota = 5000

type faultState struct {
	Faults
	random *rand.Rand
	down   bool
	// planned holds the faults of FailNext by route.
	planned map[string][]Fault
	struck  map[Fault]int
}

// SetFaults replaces the random faults. The zero value ends them.
func (s *Server) SetFaults(faults Faults) {
	faults.Rates = maps.Clone(faults.Rates)
	s.set(func() { s.faults.Faults, s.faults.random = faults, rand.New(rand.NewPCG(faults.Seed, 0)) })
}

// FailNext strikes the next requests to a route, named as in Calls, with one fault each.
func (s *Server) FailNext(name string, faults ...Fault) {
	s.step(func() error {
		for _, route := range s.routes {
			if route.name == name {
				s.faults.planned[name] = append(s.faults.planned[name], faults...)
				return nil
			}
		}
		return fmt.Errorf("there is no route %q", name)
	})
}

// SetDown makes the API, git and the pages drop every connection. Deliveries
// go on, unless DropDeliveries stops them too.
func (s *Server) SetDown(down bool) { s.set(func() { s.faults.down = down }) }

// Struck counts the faults so far, so that a test can tell that they happened.
func (s *Server) Struck() map[Fault]int {
	return read(s, func() map[Fault]int { return maps.Clone(s.faults.struck) })
}

func (s *Server) unlessDown(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if read(s, func() bool { return s.faults.down }) {
			panic(http.ErrAbortHandler)
		}
		next.ServeHTTP(w, r)
	})
}

func (f *faultState) strikes(fault Fault) bool {
	if rate := f.Rates[fault]; rate <= 0 || f.random.Float64() >= rate {
		return false
	}
	f.struck[fault]++
	return true
}

// fault picks what strikes the call, or "".
func (c *call) fault() Fault {
	f := &c.s.faults
	if planned := f.planned[c.route.name]; len(planned) > 0 {
		f.planned[c.route.name] = planned[1:]
		f.struck[planned[0]]++
		return planned[0]
	}
	for _, fault := range requestFaults {
		spared := fault == ExpiredToken && c.token == nil ||
			fault == LateLog && c.route.name != "GET /actions/jobs/{id}/logs" ||
			fault == LostReply && c.Method == http.MethodGet
		if !spared && f.strikes(fault) {
			return fault
		}
	}
	return ""
}

// attempt runs the call's handler, unless a fault gets in the way.
func (c *call) attempt() reply {
	f := &c.s.faults
	wait := max(f.RetryAfter.Truncate(time.Second), time.Second)
	switch fault := c.fault(); fault {
	case ServerError:
		statuses := []int{http.StatusInternalServerError, http.StatusBadGateway, http.StatusServiceUnavailable}
		return refuse(statuses[f.struck[fault]%len(statuses)], "Server Error")
	case PrimaryLimit:
		return exhausted(c.s.now().Add(wait))
	case SecondaryLimit:
		return slowDown(http.StatusForbidden, wait)
	case TooManyRequests:
		return slowDown(http.StatusTooManyRequests, wait)
	case ExpiredToken:
		delete(c.s.tokens, c.credential)
		return refuse(http.StatusUnauthorized, "Bad credentials")
	case LateLog:
		return notFound()
	case LostReply:
		c.lost = true
	}
	return c.metered()
}

// Limits are GitHub's rate limits for each installation. Zero is no limit.
type Limits struct {
	// PerHour limits all requests. GitHub's is 5,000.
	PerHour int
	// WritesPerMinute is the secondary limit on creating content. GitHub's is 80.
	WritesPerMinute int
}

// A window counts requests until its end.
type window struct {
	used int
	end  time.Time
}

// admit counts a request, unless the limit is reached.
func (w *window) admit(now time.Time, length time.Duration, limit int) bool {
	if !now.Before(w.end) {
		*w = window{end: now.Add(length)}
	}
	if limit > 0 && w.used >= limit {
		return false
	}
	w.used++
	return true
}

func (c *call) metered() reply {
	if c.token == nil || c.token.installation == nil {
		return c.route.handle(c)
	}
	in, now, limits := c.token.installation, c.s.now(), c.s.limits
	if !in.requests.admit(now, time.Hour, limits.PerHour) {
		return exhausted(in.requests.end)
	}
	if c.Method != http.MethodGet && !in.writes.admit(now, time.Minute, limits.WritesPerMinute) {
		return slowDown(http.StatusForbidden, in.writes.end.Sub(now))
	}
	limit, remaining := limits.PerHour, limits.PerHour-in.requests.used
	if limit == 0 {
		// A client that is told of no quota left stops by itself.
		limit, remaining = hourlyQuota, max(hourlyQuota-in.requests.used, 1)
	}
	return c.route.handle(c).withQuota(limit, remaining, in.requests.end)
}

func (r reply) withQuota(limit, remaining int, reset time.Time) reply {
	return r.with("X-RateLimit-Limit", fmt.Sprint(limit)).with("X-RateLimit-Remaining", fmt.Sprint(remaining)).
		with("X-RateLimit-Used", fmt.Sprint(limit-remaining)).with("X-RateLimit-Resource", "core").
		with("X-RateLimit-Reset", fmt.Sprint(reset.Add(time.Second-1).Unix()))
}

func exhausted(reset time.Time) reply {
	return refuse(http.StatusForbidden, "API rate limit exceeded for installation.").withQuota(hourlyQuota, 0, reset)
}

func slowDown(status int, wait time.Duration) reply {
	return reply{status: status, body: object{
		"message":           "You have exceeded a secondary rate limit. Please wait a few minutes before you try again.",
		"documentation_url": "https://docs.github.com/rest/overview/rate-limits-for-the-rest-api#about-secondary-rate-limits",
	}}.with("Retry-After", fmt.Sprint(int64((wait+time.Second-1)/time.Second)))
}
