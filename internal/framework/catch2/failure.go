package catch2

import (
	"strings"
	"unicode"

	"github.com/retrial-ci/retrial/internal/framework"
	"github.com/retrial-ci/retrial/internal/framework/native"
)

// assertion is a failed assertion, as the console and the XML report both give it.
type assertion struct {
	file string
	line int
	// expression is like "CHECK( a == b )", and expansion like "1 == 2".
	expression, expansion string
	// exception, signal and message are what a throw, a crash and a FAIL said.
	exception, signal, message string
}

// failure describes a test by its first failed assertion, and by the signal that ended it, if one did.
func (a assertion) failure(test, signal, excerpt string) *framework.Failure {
	report := framework.Report{File: a.file, Line: a.line, Excerpt: excerpt}
	switch {
	case a.signal != "":
		report.Message, report.Key = a.signal, a.signal+" "+native.Identity(test)
	case a.exception != "":
		report.Message = "unexpected exception: " + a.exception
	case a.expression == "":
		report.Message = a.message
	default:
		// The two reporters wrap and negate an expression differently, so only its letters sign it.
		report.Message, report.Key = a.expression, letters(a.expression)
		if a.expansion != "" {
			report.Message += "\nwith expansion: " + a.expansion
		}
	}
	switch {
	case strings.HasPrefix(signal, "SIGTERM"), strings.HasPrefix(signal, "SIGINT"):
		// Catch2 reports the signal of a time-out like a crash.
		return native.Unfinished(framework.Hang, test, excerpt)
	case signal != "":
		report.Kind = framework.Crash
	}
	return framework.NewFailure(report)
}

func letters(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) {
			return r
		}
		return -1
	}, text)
}

// constant says that the expression has no variable in it, as in CHECK( 1 == 2 ).
func (a assertion) constant() bool {
	_, inner, _ := strings.Cut(a.expression, "(")
	return a.expansion != "" && squeeze(strings.TrimSuffix(inner, ")")) == squeeze(a.expansion)
}

func squeeze(text string) string { return strings.Join(strings.Fields(text), "") }
