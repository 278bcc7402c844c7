package fakegithub

import (
	"cmp"
	"net/http"
	"slices"
	"unicode/utf8"
)

const (
	maxOutputBytes     = 65535
	maxAnnotations     = 50
	maxAnnotationBytes = 64 << 10
	maxButtons         = 3
)

// The conclusions that an App may set. GitHub keeps stale and startup_failure to itself.
var appConclusions = []string{"", "success", "failure", "neutral", "cancelled", "skipped", "timed_out", "action_required"}

type checkRequest struct {
	Name       *string      `json:"name"`
	HeadSHA    string       `json:"head_sha"`
	ExternalID string       `json:"external_id"`
	DetailsURL string       `json:"details_url"`
	Status     string       `json:"status"`
	Conclusion string       `json:"conclusion"`
	Output     *checkOutput `json:"output"`
	Actions    []Button     `json:"actions"`
}

type checkOutput struct {
	Title       *string      `json:"title"`
	Summary     *string      `json:"summary"`
	Text        string       `json:"text"`
	Annotations []Annotation `json:"annotations"`
}

// problem returns what GitHub would refuse in the request, or "".
func (b checkRequest) problem() string {
	switch {
	case b.Name != nil && *b.Name == "":
		return "name cannot be blank"
	case !slices.Contains([]string{"", "queued", "in_progress", "completed"}, b.Status):
		return b.Status + " is not a possible status"
	case !slices.Contains(appConclusions, b.Conclusion):
		return b.Conclusion + " is not a possible conclusion"
	case b.Status == "completed" && b.Conclusion == "":
		return "a completed check run needs a conclusion"
	case len(b.Actions) > maxButtons:
		return "no more than 3 actions are allowed"
	}
	for _, button := range b.Actions {
		if !within(button.Label, 20) || !within(button.Identifier, 20) || !within(button.Description, 40) {
			return "an action needs a label and an identifier of 1 to 20 characters, and a description of 1 to 40"
		}
	}
	if b.Output == nil {
		return ""
	}
	return b.Output.problem()
}

func (o checkOutput) problem() string {
	switch {
	case o.Title == nil || o.Summary == nil:
		return "output needs a title and a summary"
	case len(*o.Summary) > maxOutputBytes || len(o.Text) > maxOutputBytes:
		return "summary and text exceed a maximum bytesize of 65535"
	case len(o.Annotations) > maxAnnotations:
		return "no more than 50 annotations are allowed"
	}
	for _, a := range o.Annotations {
		switch {
		case a.Path == "" || a.Message == "" || a.StartLine < 1 || a.EndLine < a.StartLine:
			return "an annotation needs a path, a message, a start_line and an end_line"
		case !slices.Contains([]string{"notice", "warning", "failure"}, a.Level):
			return "annotation_level must be notice, warning or failure"
		case utf8.RuneCountInString(a.Title) > 255 || len(a.Message) > maxAnnotationBytes || len(a.RawDetails) > maxAnnotationBytes:
			return "an annotation's title, message or raw_details is too long"
		}
	}
	return ""
}

func within(text string, characters int) bool {
	return text != "" && utf8.RuneCountInString(text) <= characters
}

func (b checkRequest) apply(run *CheckRun) {
	if b.Name != nil {
		run.Name = *b.Name
	}
	run.ExternalID, run.DetailsURL = cmp.Or(b.ExternalID, run.ExternalID), cmp.Or(b.DetailsURL, run.DetailsURL)
	if b.Actions != nil {
		run.Actions = b.Actions
	}
	if o := b.Output; o != nil {
		run.Title, run.Summary, run.Text = *o.Title, *o.Summary, o.Text
		run.Annotations = append(run.Annotations, o.Annotations...)
	}
	// A completed run stays so, whatever status it is sent.
	if b.Conclusion != "" {
		run.complete(b.Conclusion)
	} else if run.Conclusion == "" {
		run.Status = cmp.Or(b.Status, run.Status)
	}
}

func createCheckRun(c *call) reply {
	var body checkRequest
	switch {
	case !c.decode(&body):
		return badJSON()
	case body.Name == nil:
		return invalid("Invalid request: name wasn't supplied")
	case body.HeadSHA == "" || c.repo.resolve(body.HeadSHA) != body.HeadSHA:
		return invalid("No commit found for SHA: %s", body.HeadSHA)
	case body.problem() != "":
		return invalid("Invalid request: %s", body.problem())
	}
	run := c.repo.addCheck(c.repo.suiteFor(c.s.app.ID, c.s.app.Slug, body.HeadSHA), *body.Name)
	run.emit("created", c.s.app.Login(), object{})
	body.apply(run)
	return created(run.json())
}

func onCheck(handle func(*call, *CheckRun) reply) func(*call) reply {
	return func(c *call) reply {
		if run := c.repo.check(c.id("id")); run != nil {
			return handle(c, run)
		}
		return notFound()
	}
}

func getCheckRun(_ *call, run *CheckRun) reply { return ok(run.json()) }

func updateCheckRun(c *call, run *CheckRun) reply {
	var body checkRequest
	switch {
	case !run.ours():
		return refuse(http.StatusForbidden, "Invalid app_id: the check run can only be modified by the GitHub App that created it")
	case !c.decode(&body):
		return badJSON()
	case body.problem() != "":
		return invalid("Invalid request: %s", body.problem())
	}
	run.Updates++
	body.apply(run)
	return ok(run.json())
}

func listAnnotations(c *call, run *CheckRun) reply {
	return paged(c, "", run.Annotations, func(a Annotation) object {
		return object{"path": a.Path, "start_line": a.StartLine, "end_line": a.EndLine, "annotation_level": a.Level,
			"title": a.Title, "message": a.Message, "raw_details": orNull(a.RawDetails)}
	})
}

// listCheckRuns lists the newest first and, unless filter is "all", only the newest of a name in each suite.
func listCheckRuns(c *call) reply {
	sha := c.repo.resolve(c.PathValue("ref"))
	if sha == "" {
		return invalid("No commit found for SHA: %s", c.PathValue("ref"))
	}
	type key struct {
		suite *suite
		name  string
	}
	seen := map[key]bool{}
	var runs []*CheckRun
	for _, run := range slices.Backward(c.repo.checks) {
		k := key{run.suite, run.Name}
		if run.HeadSHA != sha || seen[k] && c.query("filter") != "all" {
			continue
		}
		seen[k] = true
		if c.wants("check_name", run.Name) && c.wants("status", run.Status) && c.wants("app_id", run.suite.appID) {
			runs = append(runs, run)
		}
	}
	return paged(c, "check_runs", runs, (*CheckRun).json)
}
