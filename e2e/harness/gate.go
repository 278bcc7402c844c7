package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Gate holds a script back, so that a test can act while the script runs. It works outside the sandbox.
type Gate struct {
	w   *World
	dir string
}

// NewGate returns a gate that no script has reached.
func (w *World) NewGate() Gate { return Gate{w, w.Dir("gate")} }

// Script is a line of bash that waits the nth time it runs, until the gate opens or the test ends.
func (g Gate) Script(nth int) string {
	return fmt.Sprintf(`echo >>%[1]s/runs; if [ $(wc -l <%[1]s/runs) = %[2]d ]; then echo $$ $TMPDIR >%[1]s/w; mv %[1]s/w %[1]s/waiting; `+
		`while test -e %[1]s/waiting; do sleep 0.1; done; fi`, g.dir, nth)
}

// Reached waits for the script, and returns its process and temporary folder.
func (g Gate) Reached() (pid int, temp string) {
	g.w.tb.Helper()
	var note []byte
	g.w.Until("a script at the gate", func() bool { note, _ = os.ReadFile(filepath.Join(g.dir, "waiting")); return len(note) > 0 })
	id, temp, _ := strings.Cut(strings.TrimSpace(string(note)), " ")
	pid, err := strconv.Atoi(id)
	g.w.must(err)
	return pid, temp
}

// Open lets the script go on.
func (g Gate) Open() {
	g.w.tb.Helper()
	g.w.must(os.Remove(filepath.Join(g.dir, "waiting")))
}

// Runs counts the times that the script began.
func (g Gate) Runs() int {
	runs, _ := os.ReadFile(filepath.Join(g.dir, "runs")) // there is none before the first
	return len(runs)
}

// Gone says that a process has ended.
func Gone(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err != nil || strings.Contains(string(stat), ") Z ")
}
