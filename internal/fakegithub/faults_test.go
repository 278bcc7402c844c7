package fakegithub_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/google/go-github/v60/github"

	"github.com/retrial-ci/retrial/internal/fakegithub"
)

func (w *world) comment(token string) (*github.Response, error) {
	_, response, err := w.withToken(token).Issues.CreateComment(w.Context(), owner, name, 1, &github.IssueComment{Body: github.String("hello")})
	return response, err
}

func TestFaultsLookLikeGitHubsToItsClient(t *testing.T) {
	w := newWorld(t)
	token := w.token(nil)
	w.gh.FailNext("POST /issues/{n}/comments", fakegithub.PrimaryLimit, fakegithub.SecondaryLimit, fakegithub.TooManyRequests,
		fakegithub.ServerError, fakegithub.LostReply, fakegithub.ExpiredToken)
	var primary *github.RateLimitError
	if _, err := w.comment(token); !errors.As(err, &primary) || !primary.Rate.Reset.After(w.clock.Now()) {
		t.Errorf("primary limit: %v", err)
	}
	var secondary *github.AbuseRateLimitError
	if _, err := w.comment(token); !errors.As(err, &secondary) || secondary.GetRetryAfter() != time.Second {
		t.Errorf("secondary limit: %v", err)
	}
	w.equal("limit and error", []int{statusOf(w.comment(token)), statusOf(w.comment(token)), len(w.pull.Comments())}, []int{429, 502, 0})
	w.equal("a lost reply", []int{statusOf(w.comment(token)), len(w.pull.Comments())}, []int{0, 1})
	w.equal("an expired token stays so", []int{statusOf(w.comment(token)), statusOf(w.comment(token))}, []int{401, 401})

	token = w.token(nil)
	w.gh.SetDown(true)
	w.equal("down", statusOf(w.comment(token)), 0)
	w.gh.SetDown(false)
	w.equal("up", []int{statusOf(w.comment(token)), len(w.pull.Comments())}, []int{201, 2})
}

func TestASeedRepeatsItsFaults(t *testing.T) {
	w := newWorld(t)
	token := w.token(nil)
	statuses := func(seed uint64) (all []int) {
		w.gh.SetFaults(fakegithub.Faults{Seed: seed, Rates: map[fakegithub.Fault]float64{fakegithub.TooManyRequests: 0.5}})
		for range 20 {
			all = append(all, statusOf(w.comment(token)))
		}
		return all
	}
	first := statuses(1)
	w.equal("struck", w.gh.Struck()[fakegithub.TooManyRequests], 20-len(w.pull.Comments()))
	w.equal("the same seed", statuses(1), first)
	w.equal("another seed", slices.Equal(statuses(2), first), false)
}

func TestRateLimitsLiftWithTime(t *testing.T) {
	w := newWorld(t, func(o *fakegithub.Options) { o.Limits = fakegithub.Limits{PerHour: 3, WritesPerMinute: 1} })
	token := w.token(nil)
	w.equal("two writes", []int{statusOf(w.comment(token)), statusOf(w.comment(token))}, []int{201, 403})
	w.clock.Advance(time.Minute)
	w.equal("the last of the hour", must(w.comment(token)).Rate.Remaining, 0)
	w.clock.Advance(time.Minute)
	w.equal("exhausted", statusOf(w.comment(token)), 403)
	w.clock.Advance(time.Hour)
	w.equal("the next hour", statusOf(w.comment(w.token(nil))), 201)
}
