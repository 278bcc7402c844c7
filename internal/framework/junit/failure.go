package junit

import (
	"cmp"
	"encoding/xml"
	"regexp"
	"strconv"
	"strings"

	"github.com/retrial-ci/retrial/internal/framework"
)

var (
	// colour is what is left of a colour code once its escape is replaced.
	colour = regexp.MustCompile(`(\x{fffd}|#x1B)\[[\d;]*m`)
	// GoogleTest and Rust give the place first. Python gives it last.
	leadingPlace  = regexp.MustCompile(`^(?:thread '.*' (?:\(\d+\) )?panicked at )?(\S+\.\w+):(\d+)(?::\d+)?:?(?:\n|$)`)
	trailingPlace = regexp.MustCompile(`(?m)^(\S+\.py):(\d+): |^\s*File "(.+)", line (\d+)`)
)

func failure(fault xml.StartElement, details, output string) *framework.Failure {
	details = colour.ReplaceAllString(details, "")
	message := colour.ReplaceAllString(strings.TrimSpace(attribute(fault, "message")), "")
	report := framework.Report{
		Kind:    kind(attribute(fault, "type"), message),
		Message: cmp.Or(message, details, attribute(fault, "type")),
		Excerpt: cmp.Or(details, message) + "\n" + colour.ReplaceAllString(output, ""),
		File:    attribute(fault, "file"),
	}
	line := attribute(fault, "line")
	if place := leadingPlace.FindStringSubmatch(details); place != nil {
		report.File, line = place[1], place[2]
		report.Message, _, _ = strings.Cut(cmp.Or(details[len(place[0]):], report.Message), "\nnote: run with `RUST_BACKTRACE")
		report.Message, _, _ = strings.Cut(report.Message, "\nstack backtrace:")
	} else if places := trailingPlace.FindAllStringSubmatch(details, -1); report.File == "" && places != nil {
		last := places[len(places)-1]
		report.File, line = last[1]+last[3], last[2]+last[4]
	}
	report.Line, _ = strconv.Atoi(line)
	return framework.NewFailure(report)
}

// kind knows the words of nextest, CTest and pytest-xdist.
func kind(faultType, message string) framework.FailureKind {
	switch {
	case faultType == "test timeout", message == "Timeout":
		return framework.Hang
	case strings.HasPrefix(faultType, "test abort"), message == "SEGFAULT", strings.Contains(message, "' crashed while running '"):
		return framework.Crash
	}
	return ""
}
