package classifier

import "math"

// Rate returns the failure rate with its 95% Wilson interval. Without runs the
// interval is the whole range.
func (t Tally) Rate() Rate {
	if t.Runs <= 0 {
		return Rate{High: 1}
	}
	const z = 1.959964
	failed := min(max(t.Failed, 0), t.Runs)
	n := float64(t.Runs)
	p := float64(failed) / n
	centre := (p + z*z/(2*n)) / (1 + z*z/n)
	half := z * math.Sqrt(p*(1-p)/n+z*z/(4*n*n)) / (1 + z*z/n)
	r := Rate{Estimate: p, Low: centre - half, High: centre + half}
	if failed == 0 {
		r.Low = 0
	}
	if failed == t.Runs {
		r.High = 1
	}
	return r
}
