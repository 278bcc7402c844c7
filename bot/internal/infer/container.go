package infer

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// enclose gives the recipe its container. trusted says whether the default branch gives the job one too.
func (r *recipe) enclose(j job, trusted func() bool) {
	if len(j.Services) > 0 {
		r.refuse("the job has services (%s), which reruns do not start", code(strings.Join(slices.Sorted(maps.Keys(j.Services)), ", ")))
	}
	image, complete := r.known.fill(j.Container.Image)
	if !complete || image != "" && len(j.Services) == 0 {
		image = cmp.Or(r.Log.Image, image)
		if !complete && r.Log.Image == "" {
			return // the expression was empty
		}
	}
	if image == "" {
		return
	}
	r.job.Container = image
	switch {
	case r.Settings.Dispatch == "actions":
		// The dispatched workflow starts the container, and the sandbox works inside it.
	case r.Settings.Sandbox == "required":
		r.refuse("the job runs in a container, which `sandbox: required` rules out")
	case !trusted():
		r.refuse("a container would take reruns out of the sandbox, and the job has none on %s", code(r.DefaultBranch))
	}
	if len(j.Container.Volumes) > 0 || mountOption.MatchString(j.Container.Options) {
		r.differ("container: CI mounted volumes, which the rerun lacks")
	} else if rest := usualOption.ReplaceAllString(j.Container.Options, ""); strings.TrimSpace(rest) != "" {
		r.differ("container: CI started it with %s", code(rest))
	}
}

var (
	mountOption = regexp.MustCompile(`(^|\s)(-v|--volume|--mount)\b`)
	// usualOption matches what a runner's container has too.
	usualOption = regexp.MustCompile(`--(gpus|runtime|shm-size)[= ]+("[^"]*"|\S+)|--(rm|init)\b`)
)
