package storetest

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"
)

// startLimit is generous because it only matters on an overloaded machine.
const startLimit = 2 * time.Minute

// process is a server that a test started.
type process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// start runs a server in dir, and returns once ready does. It fails if the
// server ends first, as it does when another process has taken its port.
func start(cmd *exec.Cmd, dir string, ready func(output string) bool) (*process, error) {
	p := &process{cmd: cmd, log: filepath.Join(dir, "server.log"), exited: make(chan struct{})}
	log, err := os.Create(p.log)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	dieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = cmd.Wait()
		close(p.exited)
	}()
	for limit := time.After(startLimit); !ready(p.output()); {
		select {
		case <-time.After(10 * time.Millisecond):
		case <-p.exited:
			return nil, fmt.Errorf("%s ended:\n%s", cmd.Path, p.output())
		case <-limit:
			p.kill()
			return nil, fmt.Errorf("%s did not become ready:\n%s", cmd.Path, p.output())
		}
	}
	return p, nil
}

// startAnywhere calls try, which picks its own ports, until they prove free.
func startAnywhere(tb testing.TB, try func() error) {
	tb.Helper()
	var err error
	for range 3 {
		if err = try(); err == nil {
			return
		}
	}
	tb.Fatal(err)
}

func (p *process) output() string {
	text, _ := os.ReadFile(p.log)
	return string(text)
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// freePorts returns distinct loopback ports that were free a moment ago. They
// lie below the range from which Linux picks ports for outgoing connections, so
// none is taken that way while a server restarts.
func freePorts(n int) []string {
	const lowest, highest = 12000, 32000
	var ports []string
	for tries := 0; len(ports) < n; tries++ {
		port := strconv.Itoa(lowest + rand.N(highest-lowest))
		listener, err := net.Listen("tcp", "127.0.0.1:"+port)
		if err == nil {
			defer listener.Close()
		}
		// Where nothing can listen, let the server report why.
		if err == nil || tries > 100 {
			ports = append(ports, port)
		}
	}
	return ports
}
