package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

func number(n int) string {
	digits := strconv.Itoa(n)
	for at := len(digits) - 3; at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

func count(n int, noun string) string { return number(n) + " " + choose(n, noun, noun+"s") }

func choose(n int, one, many string) string {
	if n == 1 {
		return one
	}
	return many
}

func duration(seconds float64) string {
	whole := int(math.Round(seconds))
	switch {
	case seconds < 0.995:
		return fmt.Sprintf("%.2fs", seconds)
	case seconds < 9.95:
		return fmt.Sprintf("%.1fs", seconds)
	case whole < 60:
		return fmt.Sprintf("%ds", whole)
	case whole < 3600:
		return strings.TrimSuffix(fmt.Sprintf("%dm %ds", whole/60, whole%60), " 0s")
	}
	return strings.TrimSuffix(fmt.Sprintf("%dh %dm", whole/3600, whole%3600/60), " 0m")
}

// percent rounds by the given rule, so that a bound never claims more than was shown.
func percent(share float64, round func(float64) float64) string {
	scale := 1.0
	if share < 0.1 {
		scale = 10
	}
	// The inner rounding drops the error of binary fractions, which would tip 0.07 up to 7.1%.
	return strconv.FormatFloat(round(math.Round(share*100*scale*1e6)/1e6)/scale, 'f', -1, 64) + "%"
}

func size(bytes uint64) string {
	if bytes >= 1<<30 {
		return fmt.Sprintf("%.1f GiB", float64(bytes)/(1<<30))
	}
	return fmt.Sprintf("%.0f MiB", float64(bytes)/(1<<20))
}
