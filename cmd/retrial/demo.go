package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"regexp"

	"github.com/retrial-ci/retrial/internal/demo"
)

// markdownLink matches the comment's links, whose addresses would drown its text on a terminal.
var markdownLink = regexp.MustCompile(`\[([^][]*)\]\(http[^)]*\)`)

type demoCommand struct {
	JSON  string `name:"json" placeholder:"FILE" help:"Write the findings as JSON."`
	Serve bool   `help:"Stay up, so that the comment and its logs can be opened in a browser."`
}

func (c demoCommand) Validate() error { return checkOutput("--json", c.JSON) }

func (c demoCommand) Run(ctx context.Context) error {
	return demo.Run(ctx, os.Stderr, func(result demo.Result) error {
		if isTerminal(os.Stdout) {
			result.Comment = markdownLink.ReplaceAllString(result.Comment, "$1")
		}
		if c.JSON != standardStream {
			fmt.Println(result.Comment)
		}
		err := writeOutput(c.JSON, func(w io.Writer) error {
			_, err := w.Write(result.JSON)
			return err
		})
		if err == nil && c.Serve {
			fmt.Fprintf(os.Stderr, "\nThe pull request is at %s until you press Ctrl-C.\n", result.PullURL)
			<-ctx.Done()
		}
		return err
	})
}
