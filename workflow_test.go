package retrial_test

import (
	"io"
	"testing"

	"github.com/rhysd/actionlint"
)

func TestTheDispatchWorkflowPassesActionlint(t *testing.T) {
	linter, err := actionlint.NewLinter(io.Discard, &actionlint.LinterOptions{})
	if err != nil {
		t.Fatal(err)
	}
	problems, err := linter.LintFile("deploy/workflows/retrial.yml", nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, problem := range problems {
		t.Error(problem)
	}
}
