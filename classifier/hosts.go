package classifier

import (
	"slices"

	"github.com/retrial-ci/retrial/classifier/internal/stats"
)

// inquire works out a failure on the host that shows it best. Trials from
// different hosts are never pooled: a pass on one does not excuse a failure on another.
func (l *ledger) inquire(f Failure, hints []hint, detailed bool) *inquiry {
	on := func(host string) *inquiry {
		q := l.open(f, host)
		q.hints, q.detailed = hints, detailed
		q.pursue()
		return q
	}
	q := on(l.home(f))
	lost := !l.reachable(f, q.host) && q.wish != nil && q.wish.plan.Host == q.host ||
		q.finding.Cause == CauseInfrastructure
	if !lost || q.host == l.Host {
		return q
	}
	here := on(l.Host)
	if here.finding.Settled && (here.finding.Verdict != Inconclusive || q.finding.Verdict == Inconclusive) {
		return here
	}
	q.wish = here.wish
	return q
}

func (l *ledger) reachable(f Failure, host string) bool {
	return host == l.Host || host != "" && (host == l.Suites[f.Suite].Host || slices.Contains(l.OtherHosts, host))
}

// home is where the test has failed, CI's host first. Until it fails anywhere,
// it is the host at hand for a first look and then CI's.
func (l *ledger) home(f Failure) string {
	ci := l.Suites[f.Suite].Host
	var failing, passing *sighting
	passes, inCompany := 0, false
	seen := l.sightings[subject{f.Suite, f.Test}]
	for i := range seen {
		s := &seen[i]
		switch {
		case !s.plain():
		case s.failed && s.Host == ci:
			return ci
		case s.failed && failing == nil:
			failing = s
		case !s.failed:
			passes++
			inCompany = inCompany || !isAlone(s) || s.Host == ci
			if passing == nil {
				passing = s
			}
		}
	}
	switch {
	case failing != nil:
		return failing.Host
	case ci != "" && passes > minAlone && (inCompany || passes > 4*minAlone):
		return ci
	case passing != nil:
		return passing.Host
	}
	return l.Host
}

// compareHosts checks a real failure on one other host, and says whether that is done.
func (q *inquiry) compareHosts() (done bool) {
	counts := map[string]*stats.Count{}
	var hosts []string
	for i := range q.seen {
		if s := &q.seen[i]; s.plain() && isAlone(s) && s.Host != q.host {
			if counts[s.Host] == nil {
				counts[s.Host], hosts = &stats.Count{}, append(hosts, s.Host)
			}
			counts[s.Host].Add(s.failed)
		}
	}
	failsThere := false
	for _, host := range hosts {
		c := counts[host]
		if c.Hits == 0 && c.Runs >= passesToBlame {
			f := &q.finding
			f.Cause, f.FailsOn, f.PassesOn = CauseHost, q.host, host
			return true
		}
		failsThere = failsThere || c.Hits > 0
	}
	if failsThere {
		return true
	}
	for _, host := range slices.Concat(hosts, []string{q.Host}, q.OtherHosts) {
		p := q.after()
		p.Host = host
		if host != q.host && host != "" && q.reachable(q.Failure, host) && q.want(p) {
			return false
		}
	}
	return true
}
