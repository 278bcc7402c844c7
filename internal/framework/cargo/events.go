package cargo

import (
	"bytes"
	"encoding/json"

	"github.com/retrial-ci/retrial/classifier"
)

// event is a line of libtest's --format json.
type event struct {
	Type, Event, Name string
	Stdout, Message   string
	TestCount         int         `json:"test_count"`
	ShuffleSeed       json.Number `json:"shuffle_seed"`
	ExecTime          float64     `json:"exec_time"`

	Passed, Failed, Ignored int
}

func parseEvent(text []byte, prefix string) (event, bool) {
	if !bytes.HasPrefix(text, []byte(prefix)) {
		return event{}, false
	}
	var e event
	err := json.Unmarshal(text, &e)
	return e, err == nil
}

func (p *parser) startJSON(number int, text []byte) bool {
	e, ok := parseEvent(text, `{ "type": "suite", "event": "started"`)
	if ok {
		p.open(number, e.TestCount, string(e.ShuffleSeed))
	}
	return ok
}

func (b *block) event(text []byte) bool {
	e, ok := parseEvent(text, `{ "type": "`)
	if ok && e.Type == "suite" {
		b.conclude(counts{passed: e.Passed, failed: e.Failed, ignored: e.Ignored}, e.ExecTime)
	}
	if !ok || e.Type != "test" {
		return ok
	}
	test := b.entry([]byte(e.Name))
	test.running, test.seconds = true, e.ExecTime
	switch e.Event {
	case "ok":
		b.finish(test, classifier.Passed)
	case "ignored":
		b.finish(test, classifier.Skipped)
	case "failed":
		b.finish(test, classifier.Failed)
		for line := range bytes.SplitSeq([]byte(e.Stdout), []byte("\n")) {
			test.printed().Add(line)
		}
		if e.Message != "" {
			test.printed().Add([]byte("note: " + e.Message))
		}
	}
	return true
}
