package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/retrial-ci/retrial/classifier"
)

const question = "Is it your change? "

// Headline is the first line of the comment, as plain text.
func Headline(r Report) string {
	answer, reason := newOutline(r).headline()
	return answer + " " + reason
}

// headline says no only when every failure is known to happen without the change.
func (o *outline) headline() (answer, reason string) {
	if o.Green {
		return "CI is green.", "No failure is left to explain."
	}
	from := func(origin classifier.Origin) int {
		return countFailures(o.rows, func(r *row) bool { return r.origin() == origin })
	}
	introduced, existing, unknown := from(classifier.Introduced), from(classifier.PreExisting), from(classifier.OriginUnknown)
	total, skipped := introduced+existing+unknown+len(o.unsampled), o.skippedChecks()
	running := slices.ContainsFunc(o.Sections, func(s Section) bool { return s.Status != Done })

	var clauses []string
	add := func(n int, one, many string) {
		if n == 0 {
			return
		}
		subject := share(n, total)
		if len(clauses) > 0 {
			subject = number(n)
		}
		clauses = append(clauses, fmt.Sprintf(choose(n, one, many), subject))
	}
	add(introduced, "it caused %s", "it caused %s")
	add(existing, "%s also happens on the base commit", "%s also happen on the base commit")
	switch {
	case running:
		add(unknown, "%s is still being investigated", "%s are still being investigated")
	case unknown > 0 && !slices.ContainsFunc(o.Sections, func(s Section) bool { return !s.Summary.NoBase }):
		clauses = append(clauses, o.noBase())
	default:
		add(unknown, "%s is of unknown origin", "%s are of unknown origin")
	}
	add(len(o.unsampled), "%s was not investigated", "%s were not investigated")
	if skipped > 0 {
		clauses = append(clauses, count(skipped, "failed check")+choose(skipped, " was", " were")+" not investigated")
	}
	if len(clauses) == 0 {
		clauses = []string{"no failed test has been investigated"}
	}
	reason = strings.Join(clauses, "; ") + "."
	reason = strings.ToUpper(reason[:1]) + reason[1:]

	switch {
	case introduced > 0:
		return question + "Yes.", reason
	case existing > 0 && existing == total && skipped == 0:
		return question + "No.", reason
	case running:
		return question + "Cannot tell yet.", reason
	}
	return question + "Cannot tell.", reason
}

func (o *outline) noBase() string {
	if o.Local {
		return "no base commit was compared: add --base REF, such as --base main, to find out"
	}
	return "there is no base commit to compare with"
}

func share(n, total int) string {
	switch {
	case total == 1:
		return "the failure"
	case n == total && n == 2:
		return "both failures"
	case n == total:
		return "all " + count(total, "failure")
	}
	return number(n) + " of " + count(total, "failure")
}

// skippedChecks counts the failed checks that have a notice and no finding.
func (o *outline) skippedChecks() int {
	names := map[string]bool{}
	for _, n := range o.Notices {
		names[n.Check] = true
	}
	delete(names, "")
	for _, s := range o.Sections {
		for _, f := range s.Summary.Findings {
			for _, link := range f.Checks {
				delete(names, link.Name)
			}
		}
	}
	return len(names)
}

// tally counts every failure by its verdict, however few rows are shown.
func (o *outline) tally() phrase {
	var parts []phrase
	for _, state := range states {
		if n := countFailures(o.rows, func(r *row) bool { return r.state() == state }); n > 0 {
			parts = append(parts, words("%s %s", number(n), state))
		}
	}
	if n := len(o.unsampled); n > 0 {
		parts = append(parts, words("%s not investigated", number(n)))
	}
	return join(" · ", parts...)
}
