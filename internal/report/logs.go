package report

import (
	"slices"

	"github.com/retrial-ci/retrial/classifier"
	"github.com/retrial-ci/retrial/internal/framework"
	"github.com/retrial-ci/retrial/internal/protocol"
)

// logs link a row to CI's logs and to those of its trials and failed set-ups.
func (r *row) logs(most int) []fact {
	facts := []fact{{"Failed in", some(r.checks(), most, check.link)}}
	sections := r.sections()
	for _, e := range sections[:min(most, len(sections))] {
		var where phrase
		if len(sections) > 1 && len(e.section.Labels) > 0 {
			where = say("on {}", e.section.labels())
		}
		if links := join(" · ", e.trialLinks(most), e.setupLinks(most), e.section.pageLink("all trials and logs")); !links.empty() {
			facts = append(facts, fact{"Trials", join(": ", where, links)})
		}
	}
	return slices.DeleteFunc(facts, func(f fact) bool { return f.text.empty() })
}

func (c check) link() phrase {
	name := code(c.Name).linkTo(c.URL)
	if kept := words("log").linkTo(c.section.logURL(c.Log)); kept[0].url != "" {
		return say("{} ({})", name, kept)
	}
	return name
}

func (s *Section) pageLink(text string) phrase {
	if link := words("%s", text).linkTo(s.PageURL); link[0].url != "" {
		return link
	}
	return nil
}

// trialLinks sorts the trials by what ran and how the test ended, as in "alone, passed: 2 3 5".
func (e entry) trialLinks(most int) phrase {
	var order []string
	links := map[string][]phrase{}
	all := e.section.Summary.Trials
	for _, n := range e.Trials {
		if n < 0 || n >= len(all) || all[n].Trial == nil {
			continue
		}
		link := words("%d", n+1).linkTo(e.section.logURL(all[n].Log))
		if link[0].url == "" {
			continue
		}
		label := e.trialLabel(all[n])
		if links[label] == nil {
			order = append(order, label)
		}
		links[label] = append(links[label], link)
	}
	var parts []phrase
	for _, label := range order {
		// The last trials of a kind are those that confirm.
		shown := links[label][max(len(links[label])-most, 0):]
		part := join(" ", append([]phrase{words("%s", label)}, shown...)...)
		if hidden := len(links[label]) - len(shown); hidden > 0 {
			part = append(part, words(" and %s earlier", number(hidden))...)
		}
		parts = append(parts, part)
	}
	return join(" · ", parts...)
}

func (e entry) trialLabel(record protocol.Record) string {
	t := record.Trial
	label := kindName(t.Kind)
	if t.Base {
		label += " on the base"
	}
	if len(t.Flip) > 0 {
		label += " with other variables"
	}
	if source := sourceNames[record.Source]; source != "" {
		label += " (" + source + ")"
	}
	return label + " " + e.outcome(t)
}

var sourceNames = map[protocol.Source]string{protocol.Imported: "imported", protocol.Shared: "shared"}

// kindName returns only words of our own, since an imported record may hold any.
func kindName(kind classifier.Kind) string {
	switch kind {
	case classifier.KindSuite, classifier.KindAlone, classifier.KindSubset:
		return string(kind)
	case classifier.KindSerial:
		return "serial suite"
	case classifier.KindDefaultOrder:
		return "default order"
	}
	return "trial"
}

func (e entry) outcome(t *protocol.Trial) string {
	switch {
	case t.Void != "":
		return "void"
	case t.Absent:
		return "absent"
	case t.Suite.Inside != "" && e.Inner != nil:
		return outcomeOf(t, *e.Inner)
	}
	return outcomeOf(t, e.Test)
}

// outcomeOf lets a result without a scope match, since a finding takes its binary's name for one.
func outcomeOf(t *protocol.Trial, test framework.Test) string {
	for _, result := range t.Results {
		if result.Name == test.Name && (result.Scope == "" || result.Scope == test.Scope) &&
			slices.Contains([]classifier.Outcome{classifier.Passed, classifier.Failed, classifier.Skipped}, result.Outcome) {
			return string(result.Outcome)
		}
	}
	return "not run"
}

func (e entry) setupLinks(most int) phrase {
	var links []phrase
	for _, record := range e.section.Summary.Setups {
		if record.Setup == nil {
			continue
		}
		if link := words("%s", setupLabel(record.Setup)).linkTo(e.section.logURL(record.Log)); link[0].url != "" {
			links = append(links, link)
		}
	}
	return join(" · ", links[max(len(links)-most, 0):]...)
}

func setupLabel(setup *protocol.Setup) string {
	label := "set-up"
	if setup.Base {
		label += " of the base"
	}
	if setup.Error != "" {
		label += " failed"
	}
	return label
}
