package python

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/retrial-ci/retrial/internal/framework"
)

const maxEventBytes = 1 << 30

// Install writes a Python file and its plan.json to a new folder in the trial's scratch space.
func Install[Plan any](shell framework.Shell, file string, source []byte, plan Plan) (dir string, err error) {
	if dir, err = os.MkdirTemp(shell.Scratch(), "python-"); err != nil {
		return "", err
	}
	// The tests may run as another user, in a container.
	return dir, errors.Join(os.Chmod(dir, 0o777), os.WriteFile(filepath.Join(dir, file), source, 0o644), WritePlan(dir, plan))
}

// WritePlan replaces the plan in a folder that Install made.
func WritePlan[Plan any](dir string, plan Plan) error {
	text, err := json.Marshal(plan)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "plan.json"), text, 0o644)
}

// ReadEvents returns the lines of events.jsonl in a folder that Install made. There
// are none if the Python side never ran, and a line that a crash cut short is left out.
func ReadEvents[Event any](dir string) []Event {
	path := filepath.Join(dir, "events.jsonl")
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	var events []Event
	lines := bufio.NewScanner(io.LimitReader(file, maxEventBytes))
	lines.Buffer(nil, 16<<20)
	for lines.Scan() {
		var event Event
		if json.Unmarshal(lines.Bytes(), &event) == nil {
			events = append(events, event)
		}
	}
	return events
}
