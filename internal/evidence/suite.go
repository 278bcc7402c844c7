package evidence

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/retrial-ci/retrial/classifier"
	"github.com/retrial-ci/retrial/internal/framework"
	"github.com/retrial-ci/retrial/internal/protocol"
)

// suite is one test command of a check.
type suite struct {
	id        protocol.SuiteID
	index     int
	check     *protocol.Check
	run       framework.Run
	survey    *protocol.Survey // nil until a runner has looked
	variables []protocol.Variable
	ids       map[framework.Test]classifier.TestID
}

// addSuites adds the runs of every check, then the suites found inside their tests.
func (d *Docket) addSuites() {
	surveys := map[protocol.SuiteID]*protocol.Survey{}
	var inner []*protocol.Survey
	for _, record := range d.dossier.Records {
		if survey := record.Survey; survey != nil && surveys[survey.Suite] == nil {
			surveys[survey.Suite] = survey
			if survey.Inner != nil && survey.Suite.Inside != "" {
				inner = append(inner, survey)
			}
		}
	}
	for i := range d.dossier.Case.Checks {
		check := &d.dossier.Case.Checks[i]
		for n, run := range check.Runs {
			id := protocol.SuiteID{Check: check.ID, Run: n}
			d.addSuite(&suite{id: id, check: check, run: run, survey: surveys[id]})
		}
	}
	for _, survey := range inner {
		if outer := d.bySuite[outerID(survey.Suite)]; outer != nil {
			d.addSuite(&suite{id: survey.Suite, check: outer.check, run: *survey.Inner, survey: survey})
			d.evidence.Budget -= survey.Inner.Seconds
		}
	}
}

func outerID(id protocol.SuiteID) protocol.SuiteID {
	id.Inside = ""
	return id
}

func (d *Docket) addSuite(s *suite) {
	s.index, s.ids = len(d.suites), map[framework.Test]classifier.TestID{}
	d.suites, d.bySuite[s.id] = append(d.suites, s), s

	described := classifier.Suite{Seconds: cmp.Or(s.run.Seconds, s.check.Seconds), Parallel: s.run.Parallel}
	if slices.Contains(d.dossier.Case.Hosts, s.check.Host) {
		described.Host = s.check.Host
	}
	ran := s.run.Results
	s.variables = s.check.Variables
	if s.survey != nil {
		listing := s.survey.Listing
		described.Parallel = described.Parallel || listing.Parallel
		described.DefaultOrder = d.listed(s, listing.Tests)
		if described.Reordered = len(listing.DefaultOrder) > 0; described.Reordered {
			described.DefaultOrder = d.listed(s, listing.DefaultOrder)
		}
		described.Imports = d.listed(s, listing.Imports)
		for _, id := range described.Imports {
			d.evidence.Tests[id].Import = true
		}
		if s.run.Partial {
			ran = fillOrder(ran, listing.Tests)
		}
		ran = s.withSiblings(ran)
		s.variables = slices.Concat(s.variables, s.survey.Variables)
	}
	for _, variable := range s.variables {
		if !slices.Contains(described.Variables, variable.Name) {
			described.Variables = append(described.Variables, variable.Name)
		}
	}
	described.CI = d.results(s, ran)
	d.evidence.Suites = append(d.evidence.Suites, described)
}

func (d *Docket) listed(s *suite, tests []framework.Listed) []classifier.TestID {
	ids := make([]classifier.TestID, len(tests))
	for i, listed := range tests {
		ids[i] = d.intern(s, listed.Test)
		test := &d.evidence.Tests[ids[i]]
		test.File, test.Changed = listed.File, d.changed.has(listed.File)
	}
	return ids
}

func (s *suite) variable(name string) (protocol.Variable, bool) {
	i := slices.IndexFunc(s.variables, func(v protocol.Variable) bool { return v.Name == name })
	if i < 0 {
		return protocol.Variable{}, false
	}
	return s.variables[i], true
}

// changedFiles holds a pull request's files by their base names.
type changedFiles map[string][]string

func newChangedFiles(files []string) changedFiles {
	changed := changedFiles{}
	for _, file := range files {
		changed[path.Base(file)] = append(changed[path.Base(file)], "/"+file)
	}
	return changed
}

// has matches on the end of a path, since frameworks print absolute paths or ones relative to their own folder.
func (c changedFiles) has(file string) bool {
	if file == "" || len(c) == 0 {
		return false
	}
	file = path.Clean("/" + file)
	return slices.ContainsFunc(c[path.Base(file)], func(changed string) bool {
		return strings.HasSuffix(changed, file) || strings.HasSuffix(file, changed)
	})
}
