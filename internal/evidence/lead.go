package evidence

import (
	"github.com/retrial-ci/retrial/classifier"
	"github.com/retrial-ci/retrial/internal/framework"
)

// Lead is a failure with the step that reproduces it.
type Lead struct {
	Step
	Test framework.Test
	// Verdict is empty when it was not reached by the test's own trials, or when
	// there is nothing left to look for inside the test.
	Verdict classifier.Verdict
	// Seeds are those with which a suite inside the test failed: CI's, if its log shows them.
	Seeds map[string]string
	// HasCommand says that a record already tells how to reproduce it.
	HasCommand bool
}

// Leads returns one Lead for each failure.
func (d *Docket) Leads() []Lead {
	var leads []Lead
	commands := d.commands()
	for i, finding := range classifier.Findings(d.evidence) {
		f := d.failures[i]
		inside := f.suite.id
		inside.Inside = f.result.Name
		lead := Lead{Step: d.step(d.reproduction(i, finding)), Test: f.result.Test, HasCommand: commands.find(d, i, finding) != ""}
		unexplained := finding.Cause == classifier.CauseDeterministic || finding.Verdict == classifier.Flaky
		if unexplained && !finding.Inferred && f.suite.id.Inside == "" && d.bySuite[inside] == nil {
			lead.Verdict, lead.Seeds = finding.Verdict, d.innerSeeds(f, finding.Trials)
			lead.Expected = d.expected(d.reproduction(i, finding))
		}
		leads = append(leads, lead)
	}
	return leads
}

// reproduction is the finding's plan, or the test alone while there is none.
func (d *Docket) reproduction(i int, finding classifier.Finding) classifier.Plan {
	if finding.Reproduce.Kind != "" {
		return finding.Reproduce
	}
	f := d.evidence.Failures[i]
	return classifier.Plan{Kind: classifier.KindAlone, Suite: f.Suite, Tests: []classifier.TestID{f.Test}}
}

func (d *Docket) innerSeeds(f failure, trials []int) map[string]string {
	results := []framework.Result{f.result}
	for _, n := range trials {
		if trial := d.trials[n].Trial; !trial.Base {
			results = append(results, trial.Results...)
		}
	}
	for _, result := range results {
		if result.Test == f.result.Test && result.Failure != nil && len(result.Failure.Seeds) > 0 {
			return result.Failure.Seeds
		}
	}
	return nil
}
