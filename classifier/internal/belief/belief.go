// Package belief weighs the explanations of a failure against counts of trials.
package belief

import (
	"math"

	"github.com/retrial-ci/retrial/classifier/internal/stats"
)

// Arm is a condition under which the failed test can run.
type Arm int

// The arms.
const (
	// Alone is a fresh process.
	Alone Arm = iota
	// Suite is the company that the test had in CI.
	Suite
	// Ordered is the default order, on one worker.
	Ordered
	// Arms is the number of arms.
	Arms
)

// Class is a family of explanations.
type Class int

// The classes.
const (
	// Real fails everywhere.
	Real Class = iota
	// Flaky fails at one rate everywhere.
	Flaky
	// Disturbed fails in the suite much more often than alone.
	Disturbed
	// Dependent fails alone and passes in the right company.
	Dependent
	classes
)

// Prior holds what is known of the suite, apart from the counts.
type Prior struct {
	// Dependent is the weight of a missing set-up, beside a total of 1 for the
	// other classes, when CI's order or workers can separate a test from its set-up.
	Dependent float64
	// SuitePassed says that a suite trial has passed although CI failed, so the
	// suite may hold a set-up that CI lacked.
	SuitePassed bool
	// SuiteOnly says that the test cannot run alone. Passes and failures in the
	// suite are then all that flakiness can mean.
	SuiteOnly bool
}

type hypothesis struct {
	class  Class
	rate   [Arms]float64
	weight float64
}

type share struct{ rate, weight float64 }

func hypotheses(p Prior) []hypothesis {
	all := make([]hypothesis, 0, 32)
	setupInSuite := 0.0002
	if p.SuitePassed {
		setupInSuite = 0.02
	}
	all = append(all,
		hypothesis{Real, [Arms]float64{1, 1, 1}, 0.35},
		hypothesis{Dependent, [Arms]float64{1, 1, 0}, p.Dependent},
		hypothesis{Dependent, [Arms]float64{1, 0.5, 0}, (setupInSuite + p.Dependent) / 10},
		hypothesis{Dependent, [Arms]float64{1, 0.5, 0.5}, setupInSuite / 10},
		hypothesis{Dependent, [Arms]float64{1, 0, 0}, setupInSuite},
	)
	for _, s := range []share{
		{0.001, 0.03}, {0.01, 0.12}, {0.03, 0.13}, {0.1, 0.20}, {0.2, 0.17}, {0.35, 0.14}, {0.5, 0.14}, {0.7, 0.07}, {0.85, 0.03},
	} {
		all = append(all, hypothesis{Flaky, [Arms]float64{s.rate, s.rate, s.rate}, 0.40 * s.weight})
	}
	for _, fires := range []share{{1, 0.75}, {0.8, 0.10}, {0.5, 0.10}, {0.3, 0.05}} {
		if p.SuiteOnly && fires.rate < 1 {
			break
		}
		for _, alone := range []share{{0, 0.94}, {0.02, 0.045}, {0.2, 0.015}} {
			suite := 1 - (1-fires.rate)*(1-alone.rate)
			rate := [Arms]float64{alone.rate, suite, (alone.rate + suite) / 2}
			all = append(all, hypothesis{Disturbed, rate, 0.25 * fires.weight * alone.weight})
		}
	}
	return all
}

// Belief is a probability for each explanation.
type Belief struct {
	all []hypothesis
}

// New returns the belief after the failures counted in each arm.
func New(p Prior, counts [Arms]stats.Count) Belief {
	all := hypotheses(p)
	logs := make([]float64, len(all))
	for i, h := range all {
		logs[i] = math.Log(h.weight)
		for arm, c := range counts {
			logs[i] += c.LogLikelihood(h.rate[arm])
		}
	}
	stats.Normalize(logs)
	for i := range all {
		all[i].weight = logs[i]
	}
	return Belief{all}
}

// Best returns the likeliest class and its probability.
func (b Belief) Best() (Class, float64) {
	var mass [classes]float64
	for _, h := range b.all {
		mass[h.class] += h.weight
	}
	best := Real
	for c := range classes {
		if mass[c] > mass[best] {
			best = c
		}
	}
	return best, min(mass[best], 1)
}

// Forecast returns the chance that one more trial in the arm fails, and how
// much it is expected to tell about the class, in nats.
func (b Belief) Forecast(arm Arm) (fails, information float64) {
	var mass, failing [classes]float64
	for _, h := range b.all {
		mass[h.class] += h.weight
		failing[h.class] += h.weight * h.rate[arm]
		fails += h.weight * h.rate[arm]
	}
	information = stats.Entropy(fails)
	for c, m := range mass {
		if m > 0 {
			information -= m * stats.Entropy(failing[c]/m)
		}
	}
	return fails, information
}
