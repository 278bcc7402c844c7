package harness

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// shownBytes is how much of a process's output a failed test prints.
const shownBytes = 4 << 10

// Process is the retrial program at work. It can be stopped and started again.
type Process struct {
	// Args and Env are read at each start. The last setting of a variable wins.
	Args, Env []string

	w      *World
	log    string
	cmd    *exec.Cmd
	exited chan struct{}
}

func (w *World) newProcess(name string, args, env []string) *Process {
	p := &Process{Args: args, Env: env, w: w, log: filepath.Join(w.Dir("output"), "log")}
	w.tb.Cleanup(func() {
		if p.cmd != nil {
			p.Kill()
		}
		if output := p.Output(); w.tb.Failed() {
			w.tb.Logf("output of %s:\n%s", name, output[max(0, len(output)-shownBytes):])
		}
	})
	return p
}

// start returns true once the process has written ready, and false if it ended without.
func (p *Process) start(ready string) bool {
	p.w.tb.Helper()
	earlier := len(p.Output())
	log, err := os.OpenFile(p.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	p.w.must(err)
	defer log.Close()
	cmd, exited := exec.Command(p.w.program, p.Args...), make(chan struct{})
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = p.w.dir, environment(p.Env...), log, log
	p.w.must(cmd.Start())
	p.cmd, p.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // Wait gives the status
		close(exited)
	}()
	said := func() bool { return strings.Contains(p.Output()[earlier:], ready) }
	p.w.Until("retrial "+p.Args[0]+" to start", func() bool { return said() || !p.Running() })
	return said()
}

// Output returns both streams of every start so far.
func (p *Process) Output() string {
	text, _ := os.ReadFile(p.log) // there is none before the first start
	return string(text)
}

// AwaitOutput waits until the output holds the text.
func (p *Process) AwaitOutput(text string) {
	p.w.tb.Helper()
	p.w.Until("the output "+text, func() bool { return !p.Running() || strings.Contains(p.Output(), text) })
	if !strings.Contains(p.Output(), text) {
		p.w.tb.Fatalf("retrial %s ended without the output %q", p.Args[0], text)
	}
}

// Running says that the process has not ended.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// PID is the id of the latest start.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Wait returns the exit status once the process has ended, or -1 if a signal ended it.
func (p *Process) Wait() int {
	p.w.tb.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.w.tb.Fatalf("retrial %s did not end", p.Args[0])
	}
	return p.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM and returns the exit status.
func (p *Process) Stop() int {
	p.w.tb.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Kill sends SIGKILL and waits for the end.
func (p *Process) Kill() {
	p.w.tb.Helper()
	p.Signal(syscall.SIGKILL)
	p.Wait()
}

// Result is what a short command did.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Retrial runs a command to its end. It finds the first server and its data folder by their variables.
func (w *World) Retrial(args ...string) Result {
	w.tb.Helper()
	return w.RetrialWith(nil, args...)
}

// RetrialWith is Retrial with further settings.
func (w *World) RetrialWith(env []string, args ...string) Result {
	w.tb.Helper()
	ctx, cancel := context.WithTimeout(w.tb.Context(), patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, w.program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = w.dir, &stdout, &stderr
	cmd.Env = append(environment("RETRIAL_SERVER="+w.Server.URL, "RETRIAL_DATA_DIR="+w.DataDir), env...)
	if err := cmd.Run(); cmd.ProcessState == nil {
		w.tb.Fatal(err)
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Status: cmd.ProcessState.ExitCode()}
}
