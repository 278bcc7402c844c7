package fakegithub

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxInputs     = 25
	maxInputBytes = 65535
)

// Dispatch is a workflow that the App started.
type Dispatch struct {
	// Workflow is the file's name, and Branch the ref without refs/heads/.
	Workflow, Branch string
	Inputs           map[string]string
	// Run is in progress until it is finished or cancelled.
	Run *WorkflowRun

	// requestToken is empty if the workflow may not ask for an OIDC token.
	requestToken string
}

// Dispatches returns the App's dispatches, oldest first.
func (r *Repo) Dispatches() []Dispatch {
	return read(r.s, func() []Dispatch { return copies(r.dispatches) })
}

// Conclusion is empty while the run is in progress.
func (run *WorkflowRun) Conclusion() string {
	return read(run.repo.s, func() string { return run.conclusion })
}

type workflow struct {
	Name        string    `yaml:"name"`
	On          yaml.Node `yaml:"on"`
	Permissions yaml.Node `yaml:"permissions"`
	Jobs        map[string]struct {
		Permissions yaml.Node `yaml:"permissions"`
	} `yaml:"jobs"`
}

type workflowInput struct {
	Required bool    `yaml:"required"`
	Default  *string `yaml:"default"`
}

// inputs returns what workflow_dispatch declares, and whether the workflow has that trigger.
func (w workflow) inputs() (map[string]workflowInput, bool) {
	const trigger = "workflow_dispatch"
	var triggers struct {
		Dispatch struct {
			Inputs map[string]workflowInput `yaml:"inputs"`
		} `yaml:"workflow_dispatch"`
	}
	// The short forms of on: fail to decode, and declare no inputs.
	_ = w.On.Decode(&triggers)
	return triggers.Dispatch.Inputs, w.On.Value == trigger ||
		slices.ContainsFunc(w.On.Content, func(n *yaml.Node) bool { return n.Value == trigger })
}

func (w workflow) mayIdentify() bool {
	for _, j := range w.Jobs {
		granted := j.Permissions
		if granted.IsZero() {
			granted = w.Permissions
		}
		var levels map[string]string
		if granted.Value == "write-all" || granted.Decode(&levels) == nil && levels["id-token"] == "write" {
			return true
		}
	}
	return false
}

// problem returns why GitHub would not start the workflow with these inputs, or "".
func (w workflow) problem(inputs map[string]string) string {
	declared, dispatchable := w.inputs()
	encoded, _ := json.Marshal(inputs)
	switch {
	case !dispatchable:
		return "Workflow does not have 'workflow_dispatch' trigger"
	case len(inputs) > maxInputs || len(encoded) > maxInputBytes:
		return "inputs are too large"
	}
	for name := range inputs {
		if _, ok := declared[name]; !ok {
			return fmt.Sprintf("Unexpected inputs provided: [%q]", name)
		}
	}
	for name, input := range declared {
		if input.Required && input.Default == nil && inputs[name] == "" {
			return fmt.Sprintf("Required input '%s' not provided", name)
		}
	}
	return ""
}

func dispatchWorkflow(c *call) reply {
	var body struct {
		Ref     string            `json:"ref"`
		Inputs  map[string]string `json:"inputs"`
		Details bool              `json:"return_run_details"`
	}
	if !c.decode(&body) {
		return invalid("Invalid request: ref and every input must be strings")
	}
	r, file, branch := c.repo, c.PathValue("file"), strings.TrimPrefix(body.Ref, "refs/heads/")
	path, sha := ".github/workflows/"+file, r.head(branch)
	if len(r.entries(r.head(r.DefaultBranch), path)) == 0 {
		return notFound()
	}
	if sha == "" {
		return invalid("No ref found for: %s", body.Ref)
	}
	// A branch without the file has no trigger either.
	text, _ := r.gitBytes(nil, "cat-file", "blob", sha+":"+path)
	var w workflow
	if err := yaml.Unmarshal(text, &w); err != nil {
		return invalid("Invalid workflow file: %v", err)
	}
	if problem := w.problem(body.Inputs); problem != "" {
		return invalid("%s", problem)
	}
	run := &WorkflowRun{repo: r, branch: branch, actor: c.s.app.Login(), HeadSHA: sha, TestedSHA: sha}
	if err := run.start(Run{Name: cmp.Or(w.Name, path), Path: path, Event: "workflow_dispatch", Unfinished: true}); err != nil {
		return broken(err)
	}
	d := &Dispatch{Workflow: file, Branch: branch, Inputs: body.Inputs, Run: run}
	if w.mayIdentify() {
		d.requestToken = secret("")
	}
	r.dispatches = append(r.dispatches, d)
	if !body.Details || c.s.noRunDetails {
		return reply{status: http.StatusNoContent}
	}
	return ok(object{"workflow_run_id": run.ID, "run_url": run.apiURL(), "html_url": run.htmlURL()})
}
