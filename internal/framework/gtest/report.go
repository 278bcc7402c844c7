package gtest

import (
	"encoding/xml"
	"os"
	"strconv"
	"strings"

	"github.com/retrial-ci/retrial/classifier"
	"github.com/retrial-ci/retrial/internal/framework"
	"github.com/retrial-ci/retrial/internal/framework/native"
)

const outputFlag = "--gtest_output=xml:"

// report is the file that --gtest_output writes, for a run or a listing.
type report struct {
	Seed    string  `xml:"random_seed,attr"`
	Seconds float64 `xml:"time,attr"`
	Suites  []struct {
		Name  string       `xml:"name,attr"`
		Tests []reportCase `xml:"testcase"`
	} `xml:"testsuite"`
}

type reportCase struct {
	Name     string   `xml:"name,attr"`
	File     string   `xml:"file,attr"`
	Param    string   `xml:"value_param,attr"`
	Status   string   `xml:"status,attr"`
	Result   string   `xml:"result,attr"`
	Seconds  float64  `xml:"time,attr"`
	Failures []string `xml:"failure"`
}

// decodeReports leaves out a file that a dying process did not finish.
func decodeReports(folder string) []report {
	var reports []report
	for _, path := range native.Reports(folder) {
		file, err := os.Open(path)
		if err != nil {
			continue
		}
		var r report
		if xml.NewDecoder(file).Decode(&r) == nil {
			reports = append(reports, r)
		}
		file.Close()
	}
	return reports
}

func readReports(folder string) []framework.Run {
	var runs []framework.Run
	for _, r := range decodeReports(folder) {
		run := framework.Run{Framework: name, Seconds: r.Seconds}
		if r.Seed != "" {
			run.Seeds = map[string]string{seedKey: r.Seed}
		}
		for _, suite := range r.Suites {
			for _, test := range suite.Tests {
				// A failed fixture is a case without a name.
				if test.Status == "run" && test.Name != "" {
					run.Results = append(run.Results, test.result(suite.Name))
				}
			}
		}
		run.Total = len(run.Results)
		runs = append(runs, run)
	}
	return runs
}

func (c reportCase) result(suite string) framework.Result {
	result := framework.Result{
		Test: framework.Test{Framework: name, Name: suite + "." + c.Name}, Outcome: classifier.Passed, Seconds: c.Seconds,
	}
	if c.Result == "skipped" {
		result.Outcome = classifier.Skipped
	}
	if len(c.Failures) == 0 {
		return result
	}
	place, message, _ := strings.Cut(c.Failures[0], "\n")
	n := &note{}
	if i := strings.LastIndexByte(place, ':'); i >= 0 {
		n.file = place[:i]
		n.line, _ = strconv.Atoi(place[i+1:])
	}
	for line := range strings.SplitSeq(message, "\n") {
		if !n.add([]byte(line)) {
			break
		}
	}
	result.Outcome, result.Failure = classifier.Failed, n.failure("", result.Name, strings.Join(c.Failures, "\n"), c.Param)
	return result
}
