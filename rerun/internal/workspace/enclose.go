package workspace

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/retrial-ci/retrial/internal/framework"
	"github.com/retrial-ci/retrial/internal/protocol"
	"github.com/retrial-ci/retrial/rerun/internal/loop"
	"github.com/retrial-ci/retrial/rerun/internal/site"
)

// imageName keeps a value captured from a log from passing for one of the engine's flags.
var imageName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._/:@+-]*$`)

// enclose says what a site's processes run in: the sandbox, a container or a wrapper.
func (b *Builder) enclose(at *site.Site, check *protocol.Check) error {
	recipe := check.Recipe
	// A wrapper usually talks to a daemon, which the sandbox would hide.
	if b.Sandbox != nil && (b.MustSandbox || recipe.Container == "" && recipe.Exec == "") {
		sandbox := *b.Sandbox
		sandbox.Network = b.Job.Network
		at.Sandbox = &sandbox
	}
	if recipe.Container == "" && recipe.Exec == "" {
		return nil
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	if recipe.Exec != "" {
		// Captured values reach the prefix as variables, so the shell takes them as data.
		at.Wrapper = []string{"bash", "-c", "exec " + strings.TrimSpace(recipe.Exec) + ` "$@"`, "exec"}
		at.WrapperEnv = withSettings(b.Env, recipe.Env, map[string]string{
			"RETRIAL_WORKSPACE": at.Root, "RETRIAL_HOME": at.Home, "RETRIAL_SCRATCH": at.Scratch, "RETRIAL_PROGRAM": program,
		})
		return nil
	}
	switch {
	case b.MustSandbox:
		return &loop.BuildError{Reason: "This job must run in the sandbox, which cannot start a `container`. Use a single-use runner for it."}
	case !imageName.MatchString(recipe.Container):
		return &loop.BuildError{Reason: fmt.Sprintf("The `container` %.200q is no image name.", recipe.Container)}
	}
	at.Wrapper = containerPrefix(b.Engine, recipe.Container, at.Layout, program, b.Rig.Cards)
	at.WrapperEnv = framework.Unsetenv(os.Environ(), "RETRIAL_RUNNER_TOKEN")
	return nil
}

// containerPrefix starts the image with the site's folders, and this program, at their own paths.
func containerPrefix(engine, image string, layout site.Layout, program string, cards []protocol.GPU) []string {
	args := []string{
		engine, "run", "--rm", "--init", "--entrypoint=", "--shm-size=8g", fmt.Sprintf("--user=%d:%d", os.Getuid(), os.Getgid()),
		"--workdir=" + layout.Root, "--volume=" + program + ":" + program + ":ro",
	}
	for _, dir := range []string{layout.Root, layout.Home, layout.Scratch} {
		args = append(args, "--volume="+dir+":"+dir)
	}
	var ids []string
	for _, card := range cards {
		ids = append(ids, card.UUID)
	}
	if filepath.Base(engine) == "podman" {
		for _, id := range ids {
			args = append(args, "--device=nvidia.com/gpu="+id)
		}
	} else if len(ids) > 0 {
		args = append(args, `--gpus="device=`+strings.Join(ids, ",")+`"`)
	}
	return append(args, image)
}
