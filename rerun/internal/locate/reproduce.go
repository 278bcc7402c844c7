package locate

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/retrial-ci/retrial/internal/framework"
	"github.com/retrial-ci/retrial/rerun/internal/site"
)

// Reproduce returns a command for the selection that a person can paste in the
// site's origin, in a checkout anywhere.
func (inv *Invocation) Reproduce(at *site.Site, selection framework.Selection) string {
	job := inv.Job
	job.Args, job.Launcher = portable(job.Args, job.Command, at.Root), portable(job.Launcher, job.Command, at.Root)
	var steps []string
	if settings := at.Added(job.Env); len(settings) > 0 {
		steps = append(steps, exports(settings, at))
	}
	if dir, err := filepath.Rel(at.Origin, job.Dir); err == nil && dir != "." {
		steps = append(steps, "cd "+framework.Quote(dir))
	}
	line := inv.Driver.Reproduce(job, selection)
	if len(steps) == 0 || line == "" {
		return line
	}
	return "(" + strings.Join(append(steps, line), " && ") + ")"
}

// portable shortens a program to its name where PATH finds it, and makes paths in the checkout relative.
func portable(args []string, command framework.Command, root string) []string {
	args = slices.Clone(args)
	for i, arg := range args {
		switch {
		case i == 0 && onPath(arg, command.Env):
			args[i] = filepath.Base(arg)
		case site.Within(root, arg):
			if rel, err := filepath.Rel(command.Dir, arg); err == nil {
				args[i] = rel
				if i == 0 && !strings.HasPrefix(rel, "../") {
					args[i] = "./" + rel
				}
			}
		}
	}
	return args
}

func onPath(program string, env []string) bool {
	for _, dir := range filepath.SplitList(framework.Getenv(env, "PATH")) {
		found := filepath.Join(dir, filepath.Base(program))
		if _, err := os.Stat(found); err == nil {
			return found == program
		}
	}
	return false
}

// exports writes the site's own folders, and what a search path adds, in terms of the reader's shell.
func exports(settings []string, at *site.Site) string {
	line := "export"
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		if !syntax.ValidName(name) {
			continue
		}
		tail := ""
		if before := framework.Getenv(at.Ambient, name); before != "" && strings.HasSuffix(value, ":"+before) {
			value, tail = strings.TrimSuffix(value, before), `"$`+name+`"`
		}
		line += " " + name + "=" + relocate(value, at) + tail
	}
	return line
}

func relocate(value string, at *site.Site) string {
	for _, place := range [][2]string{{at.Origin, `"$PWD"`}, {at.Home, `"$HOME"`}} {
		if before, after, found := strings.Cut(value, place[0]); found && place[0] != "" {
			return relocate(before, at) + place[1] + relocate(after, at)
		}
	}
	if value == "" {
		return ""
	}
	return framework.Quote(value)
}
