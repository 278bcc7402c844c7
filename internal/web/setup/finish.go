package setup

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/retrial-ci/retrial/internal/framework"
	"github.com/retrial-ci/retrial/internal/web/internal/layout"
)

const usualLabels = "self-hosted,linux,x64,gpu"

var labelList = regexp.MustCompile(`^[[:graph:]][[:print:]]*$`)

// activate saves and starts the App, as far as that is still to do. If it returns false it has answered.
func (s *Setup) activate(c *gin.Context) bool {
	if s.app == nil {
		layout.Redirect(c, s.site.Path(homePath))
		return false
	}
	if !s.saved {
		if err := s.app.save(s.config.DataDir); err != nil {
			s.config.Logger.Error("the App's credentials are only in memory: finish set-up before you stop the server", "error", err)
			s.show(c, http.StatusInternalServerError, view{
				Step: "unsaved", Problem: err.Error(), Text: filepath.Join(s.config.DataDir, credentialsFile),
				Next: s.site.Path(rescuePath), Skip: s.site.Path(homePath),
			})
			return false
		}
		s.saved = true
		_ = os.Remove(filepath.Join(s.config.DataDir, tokenFile)) // beside credentials it opens nothing
	}
	if !s.started {
		if err := s.config.Start(*s.app); err != nil {
			s.config.Logger.Error("the new App did not start", "error", err)
			layout.Notice{
				Status: http.StatusInternalServerError, Title: "The App did not start",
				Text: "Its credentials are saved. The cause: " + err.Error() + ".", Next: layout.Link{Text: "Try again", URL: s.site.Path(homePath)},
			}.Show(c)
			return false
		}
		s.started = true
	}
	return true
}

// rescue hands over credentials that the disk would not take. Saved ones never leave the server.
func (s *Setup) rescue(c *gin.Context) {
	if s.app == nil || s.saved {
		layout.Redirect(c, s.site.Path(homePath))
		return
	}
	layout.Protect(c)
	c.Header("Content-Disposition", "attachment; filename="+credentialsFile)
	c.Data(http.StatusOK, "application/json", s.app.encode())
}

func (s *Setup) installed(c *gin.Context) {
	if s.activate(c) {
		s.showLabels(c, http.StatusOK, usualLabels, "")
	}
}

func (s *Setup) showLabels(c *gin.Context, status int, labels, problem string) {
	s.show(c, status, view{Step: "labels", Text: labels, Problem: problem, Next: s.site.Path(runnerPath)})
}

// runner issues the first token, and locks the page.
func (s *Setup) runner(c *gin.Context) {
	if !s.activate(c) {
		return
	}
	labels := tidyLabels(c.PostForm("labels"))
	if !labelList.MatchString(labels) {
		s.showLabels(c, http.StatusUnprocessableEntity, labels, "Give the labels with commas between them, such as `self-hosted,gpu`.")
		return
	}
	token, err := s.config.RunnerToken(c.Request.Context(), s.app.Owner)
	if err != nil {
		s.showLabels(c, http.StatusInternalServerError, labels, "No token could be issued: "+err.Error()+".")
		return
	}
	s.locked = true
	s.admin.Clear(c.Writer)
	s.show(c, http.StatusOK, view{Step: "done", Text: fmt.Sprintf(
		"RETRIAL_SERVER=%s \\\nRETRIAL_RUNNER_TOKEN=%s \\\nRETRIAL_LABELS=%s \\\nretrial runner",
		framework.Quote(s.site.String()), framework.Quote(token), framework.Quote(labels))})
}

// tidyLabels also takes a list that was copied from a workflow's runs-on.
func tidyLabels(text string) string {
	var labels []string
	for label := range strings.SplitSeq(text, ",") {
		if label = strings.Trim(label, " \t[]\"'"); label != "" {
			labels = append(labels, label)
		}
	}
	return strings.Join(labels, ",")
}
