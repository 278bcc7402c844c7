package lit

import (
	"cmp"
	"encoding/json"
	"os"
	"slices"

	"github.com/retrial-ci/retrial/internal/framework"
)

// decode says whether a report is there and whole. lit writes none when it is killed.
func decode(path string, report any) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return json.NewDecoder(file).Decode(report) == nil
}

func byFullName(run *framework.Run) map[string]*framework.Result {
	results := make(map[string]*framework.Result, len(run.Results))
	for i := range run.Results {
		results[fullName(run.Results[i].Test)] = &run.Results[i]
	}
	return results
}

func addDurations(run *framework.Run, path string) {
	var report struct {
		Tests []struct {
			Name    string  `json:"name"`
			Elapsed float64 `json:"elapsed"`
		} `json:"tests"`
	}
	if !decode(path, &report) {
		return
	}
	results := byFullName(run)
	for _, test := range report.Tests {
		if result := results[test.Name]; result != nil {
			result.Seconds = test.Elapsed
		}
	}
}

// addOverlaps takes each test's worker, start and end from a time trace, and sorts the results by their starts.
func addOverlaps(run *framework.Run, path string) {
	var trace struct {
		Events []struct {
			Name     string `json:"name"`
			Worker   int    `json:"pid"`
			Start    int64  `json:"ts"`
			Duration int64  `json:"dur"`
		} `json:"traceEvents"`
	}
	if !decode(path, &trace) {
		return
	}
	type moment struct {
		time     int64
		position *int
	}
	var moments []moment
	results, lanes := byFullName(run), map[int]int{}
	for _, event := range trace.Events {
		result := results[event.Name]
		if result == nil {
			continue
		}
		if _, known := lanes[event.Worker]; !known {
			lanes[event.Worker] = len(lanes)
		}
		result.Lane = lanes[event.Worker]
		moments = append(moments, moment{event.Start, &result.Start}, moment{event.Start + event.Duration, &result.End})
	}
	slices.SortStableFunc(moments, func(a, b moment) int { return cmp.Compare(a.time, b.time) })
	for i, moment := range moments {
		*moment.position = i + 1
	}
	slices.SortStableFunc(run.Results, func(a, b framework.Result) int { return cmp.Compare(a.Start, b.Start) })
}
