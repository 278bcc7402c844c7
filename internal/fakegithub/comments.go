package fakegithub

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

const maxCommentCharacters = 65536

var reactionNames = []string{"+1", "-1", "laugh", "confused", "heart", "hooray", "rocket", "eyes"}

// Comment is a comment on a pull request, as it was when it was read.
type Comment struct {
	ID           int64
	Author, Body string
	// Edits counts the changes since it was created.
	Edits int
	// Reactions are the App's, oldest first.
	Reactions        []string
	Created, Updated time.Time

	pull *Pull
}

// Comment has a person comment, and returns the comment's id. A name that ends in "[bot]" is a bot's.
func (p *Pull) Comment(author, body string) (id int64) {
	p.repo.s.set(func() { id = p.addComment(author, body).ID })
	return id
}

// EditComment has the author change a comment.
func (p *Pull) EditComment(id int64, body string) {
	p.withComment(id, func(c *Comment) { c.edit(c.Author, body) })
}

// DeleteComment has the repository's owner delete a comment, which may be the App's.
func (p *Pull) DeleteComment(id int64) {
	p.withComment(id, func(c *Comment) { c.delete(p.repo.Owner) })
}

// Comments returns every comment, oldest first.
func (p *Pull) Comments() []Comment {
	return read(p.repo.s, func() []Comment { return copies(p.comments()) })
}

// AppComments returns the App's comments, oldest first.
func (p *Pull) AppComments() []Comment {
	login := p.repo.s.App().Login()
	return filter(p.Comments(), func(c Comment) bool { return c.Author == login })
}

// Reactions returns the App's reactions to a comment.
func (p *Pull) Reactions(id int64) []string {
	for _, c := range p.Comments() {
		if c.ID == id {
			return c.Reactions
		}
	}
	return nil
}

func (p *Pull) comments() []*Comment {
	return filter(p.repo.comments, func(c *Comment) bool { return c.pull == p })
}

func (p *Pull) withComment(id int64, f func(*Comment)) {
	p.repo.s.step(func() error {
		c := find(p.comments(), func(c *Comment) bool { return c.ID == id })
		if c == nil {
			return fmt.Errorf("pull request %d has no comment %d", p.Number, id)
		}
		f(c)
		return nil
	})
}

func (p *Pull) addComment(author, body string) *Comment {
	s := p.repo.s
	c := &Comment{ID: s.nextID(), Author: author, Body: body, Created: s.now(), Updated: s.now(), pull: p}
	p.repo.comments = append(p.repo.comments, c)
	c.emit("created", author, object{})
	return c
}

func (c *Comment) edit(editor, body string) {
	changes := object{"body": object{"from": c.Body}}
	c.Body, c.Updated = body, c.pull.repo.s.now()
	c.Edits++
	c.emit("edited", editor, object{"changes": changes})
}

func (c *Comment) delete(sender string) {
	r := c.pull.repo
	r.comments = filter(r.comments, func(other *Comment) bool { return other != c })
	c.emit("deleted", sender, object{})
}

func (c *Comment) emit(action, sender string, payload object) {
	p, r := c.pull, c.pull.repo
	payload["comment"] = c.json()
	payload["issue"] = object{"id": p.id, "number": p.Number, "title": p.Title, "state": p.state(),
		"user": r.s.userJSON(p.Author), "html_url": p.URL(), "url": r.apiURL("/issues/%d", p.Number),
		"pull_request": object{"url": r.apiURL("/pulls/%d", p.Number), "html_url": p.URL()}}
	r.emit("issue_comment", action, sender, payload)
}

func (c *Comment) json() object {
	p, r := c.pull, c.pull.repo
	body := object{"id": c.ID, "node_id": nodeID("IC", c.ID), "body": c.Body, "user": r.s.userJSON(c.Author),
		"author_association": r.association(c.Author), "created_at": stamp(c.Created), "updated_at": stamp(c.Updated),
		"url": r.apiURL("/issues/comments/%d", c.ID), "issue_url": r.apiURL("/issues/%d", p.Number),
		"html_url": fmt.Sprintf("%s#issuecomment-%d", p.URL(), c.ID), "performed_via_github_app": nil}
	if app := r.s.app; c.Author == app.Login() {
		body["performed_via_github_app"] = r.s.appJSON(app.ID, app.Slug)
	}
	return body
}

func onComment(handle func(*call, *Comment) reply) func(*call) reply {
	return func(c *call) reply {
		id := c.id("id")
		if comment := find(c.repo.comments, func(comment *Comment) bool { return comment.ID == id }); comment != nil {
			return handle(c, comment)
		}
		return notFound()
	}
}

// withBody hands on the comment text of a request, if GitHub would take it.
func withBody(c *call, handle func(text string) reply) reply {
	var body struct {
		Body string `json:"body"`
	}
	switch {
	case !c.decode(&body):
		return badJSON()
	case strings.TrimSpace(body.Body) == "":
		return invalid("Validation Failed: Body cannot be blank")
	case utf8.RuneCountInString(body.Body) > maxCommentCharacters:
		return invalid("Validation Failed: Body is too long (maximum is %d characters)", maxCommentCharacters)
	}
	return handle(body.Body)
}

func listComments(c *call, p *Pull) reply { return paged(c, "", p.comments(), (*Comment).json) }

func getComment(_ *call, comment *Comment) reply { return ok(comment.json()) }

func createComment(c *call, p *Pull) reply {
	return withBody(c, func(text string) reply { return created(p.addComment(c.s.app.Login(), text).json()) })
}

func updateComment(c *call, comment *Comment) reply {
	return withBody(c, func(text string) reply {
		comment.edit(c.s.app.Login(), text)
		return ok(comment.json())
	})
}

func deleteComment(c *call, comment *Comment) reply {
	comment.delete(c.s.app.Login())
	return reply{status: http.StatusNoContent}
}

func (c *Comment) reactionJSON(content string) object {
	s := c.pull.repo.s
	return object{"id": c.ID*10 + int64(slices.Index(reactionNames, content)), "content": content, "user": s.userJSON(s.app.Login())}
}

func listReactions(c *call, comment *Comment) reply {
	return paged(c, "", comment.Reactions, comment.reactionJSON)
}

func createReaction(c *call, comment *Comment) reply {
	var body struct {
		Content string `json:"content"`
	}
	switch {
	case !c.decode(&body):
		return badJSON()
	case !slices.Contains(reactionNames, body.Content):
		return invalid("Invalid request: %q is not a possible value of content", body.Content)
	case slices.Contains(comment.Reactions, body.Content):
		return ok(comment.reactionJSON(body.Content))
	}
	comment.Reactions = append(comment.Reactions, body.Content)
	return created(comment.reactionJSON(body.Content))
}
