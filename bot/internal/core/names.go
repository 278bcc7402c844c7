package core

import (
	"fmt"
	"slices"
	"strings"
)

// The workflow that takes dispatched jobs.
const (
	WorkflowFile = "retrial.yml"
	WorkflowPath = ".github/workflows/" + WorkflowFile
)

// JobID names an investigation's nth job.
func JobID(investigation string, n int) string { return fmt.Sprintf("%s-%d", investigation, n) }

// InvestigationOf returns the key of a job's investigation.
func InvestigationOf(job string) string {
	key, _, _ := strings.Cut(job, "-")
	return key
}

// Labels returns labels in the form in which they are compared: GitHub ignores their case and order.
func Labels(labels []string) []string {
	set := make([]string, len(labels))
	for i, label := range labels {
		set[i] = strings.ToLower(strings.TrimSpace(label))
	}
	slices.Sort(set)
	return slices.Compact(set)
}

// Lacking returns those of the wanted labels that are not among the offered.
func Lacking(wanted, offered []string) []string {
	var lacking []string
	for _, label := range wanted {
		if !slices.Contains(offered, label) {
			lacking = append(lacking, label)
		}
	}
	return lacking
}

// Short returns a commit's name as GitHub shows it.
func Short(sha string) string { return sha[:min(len(sha), 7)] }

// Clip cuts text to at most limit bytes of valid UTF-8, and marks the cut.
func Clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len("…")], "") + "…"
}

// ApprovalNeeded says why a fork's commit does not run, and who can help.
func ApprovalNeeded(commit string) string {
	return "This commit comes from a fork, and CI did not run it on these self-hosted runners. " +
		"After reading it, someone with write access can approve this one commit with `/retest-isolated --commit " + commit + "`."
}
