package classifier

import (
	"slices"

	"github.com/retrial-ci/retrial/classifier/internal/stats"
)

// inquire works out a failure on the host that shows it best. When that host
// is gone, the work goes on at the one at hand.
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

// findPeers lists the other hosts on which the test behaves as on this one, so
// that a job which moves need not start again. A pass on a host where the test
// has never failed does not excuse a failure elsewhere, and is never pooled with one.
func (q *inquiry) findPeers() []string {
	if !slices.ContainsFunc(q.seen, func(s sighting) bool { return s.Host != q.host }) {
		return nil
	}
	type conduct struct{ failed, passedAlone bool }
	hosts := map[string]conduct{}
	for i := range q.seen {
		if s := &q.seen[i]; s.plain() {
			c := hosts[s.Host]
			hosts[s.Host] = conduct{c.failed || s.failed, c.passedAlone || !s.failed && isAlone(s)}
		}
	}
	own, known := hosts[q.host]
	var peers []string
	for host, c := range hosts {
		if known && c == own && (c.failed || q.suite.Host == "") {
			peers = append(peers, host)
		}
	}
	return peers
}

func (q *inquiry) here(s *sighting) bool { return s.Host == q.host || slices.Contains(q.peers, s.Host) }

// reachable says that a host can take a trial. Evidence without a host at hand
// is only being read, and rules none out.
func (l *ledger) reachable(f Failure, host string) bool {
	return host == l.Host || l.Host == "" || host != "" && (host == l.Suites[f.Suite].Host || slices.Contains(l.OtherHosts, host))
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
	case l.Host == "":
		// No trial has given a result, and the host of the last attempt holds the reason.
		for _, s := range slices.Backward(seen) {
			if !s.Base {
				return s.Host
			}
		}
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
