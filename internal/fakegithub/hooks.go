package fakegithub

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"time"
)

const (
	hookTimeout     = 10 * time.Second
	maxPayloadBytes = 25 << 20
	redeliveryTime  = 3 * 24 * time.Hour
)

// Delivery is one attempt to deliver an event. GitHub never tries again by itself.
type Delivery struct {
	ID int64
	// GUID is X-GitHub-Delivery, which a redelivery keeps.
	GUID          string
	Event, Action string
	Payload       []byte
	Redelivery    bool
	// Status is the hook's answer, or zero when none came.
	Status int
	Time   time.Time

	installation, repo int64
}

type hookState struct {
	// outbox holds what the current change has caused, and log the attempts that have ended.
	outbox, held, log []*Delivery
	holding, dropping bool
}

// newHookClient reaches nothing but this machine, whatever address a manifest names.
func newHookClient() *http.Client {
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		if host, _, _ := net.SplitHostPort(address); host != "localhost" && !net.ParseIP(host).IsLoopback() {
			return nil, fmt.Errorf("%s is not a loopback address", address)
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	return &http.Client{Timeout: hookTimeout, Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// SetHookURL says where the App's deliveries go. While it is empty there are none.
func (s *Server) SetHookURL(url string) { s.set(func() { s.app.HookURL = url }) }

// Deliveries returns the attempts that have ended, oldest first.
func (s *Server) Deliveries() []Delivery {
	return read(s, func() []Delivery { return copies(s.hooks.log) })
}

// Hold runs part of a scenario and returns its deliveries unsent, for Deliver
// to send late, twice, at once or out of order.
func (s *Server) Hold(scenario func()) []Delivery {
	s.set(func() { s.hooks.holding = true })
	scenario()
	var held []Delivery
	s.set(func() { held, s.hooks.held, s.hooks.holding = copies(s.hooks.held), nil, false })
	return held
}

// Deliver sends a held or earlier delivery under its GUID, and returns the hook's status.
func (s *Server) Deliver(d Delivery) int {
	s.send([]*Delivery{&d})
	return d.Status
}

// DropDeliveries makes deliveries fail without reaching the hook. They can be redelivered.
func (s *Server) DropDeliveries(drop bool) { s.set(func() { s.hooks.dropping = drop }) }

// emit queues a repository's event, if the App is there to hear it.
func (r *Repo) emit(event, action, sender string, payload object) {
	s, in := r.s, r.installation
	if in == nil || in.suspended || !slices.Contains(s.app.Events, event) {
		return
	}
	payload["repository"], payload["sender"] = r.json(), s.userJSON(sender)
	payload["installation"] = object{"id": in.id, "node_id": nodeID("I", in.id)}
	s.enqueue(event, action, in, r.ID, payload)
}

func (s *Server) enqueue(event, action string, in *installation, repo int64, payload object) {
	if action != "" {
		payload["action"] = action
	}
	data, err := json.Marshal(payload)
	if err != nil || len(data) > maxPayloadBytes {
		return
	}
	id := make([]byte, 16)
	_, _ = rand.Read(id)
	d := &Delivery{GUID: fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:]),
		Event: event, Action: action, Payload: data, installation: in.id, repo: repo}
	if s.hooks.holding {
		s.hooks.held = append(s.hooks.held, d)
	} else {
		s.hooks.outbox = append(s.hooks.outbox, d)
	}
}

// sendLater delivers what an API call caused, without making the caller wait on its own hook.
func (s *Server) sendLater(deliveries []*Delivery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(deliveries) > 0 && s.closing.Err() == nil {
		s.background.Go(func() { s.send(deliveries) })
	}
}

func (s *Server) send(deliveries []*Delivery) {
	for _, d := range deliveries {
		app := s.App()
		if app.HookURL == "" {
			continue
		}
		d.Status = 0
		if !read(s, s.dropsDelivery) {
			d.Status = s.post(app, d)
		}
		s.change(func() {
			d.ID, d.Time = s.nextID(), s.now()
			d.Redelivery = slices.ContainsFunc(s.hooks.log, func(old *Delivery) bool { return old.GUID == d.GUID })
			s.hooks.log = append(s.hooks.log, d)
		})
	}
}

func (s *Server) dropsDelivery() bool { return s.hooks.dropping || s.faults.strikes(DroppedDelivery) }

func (s *Server) post(app App, d *Delivery) int {
	request, err := http.NewRequestWithContext(s.closing, http.MethodPost, app.HookURL, bytes.NewReader(d.Payload))
	if err != nil {
		return 0
	}
	mac := hmac.New(sha256.New, []byte(app.WebhookSecret))
	mac.Write(d.Payload)
	for key, value := range map[string]string{
		"Content-Type": "application/json", "User-Agent": "GitHub-Hookshot/stand-in",
		"X-GitHub-Event": d.Event, "X-GitHub-Delivery": d.GUID,
		"X-GitHub-Hook-Installation-Target-Type": "integration",
		"X-GitHub-Hook-Installation-Target-ID":   strconv.FormatInt(app.ID, 10),
		"X-Hub-Signature-256":                    fmt.Sprintf("sha256=%x", mac.Sum(nil)),
	} {
		request.Header.Set(key, value)
	}
	response, err := s.hookClient.Do(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	return response.StatusCode
}

// recentDeliveries are those that can still be listed and redelivered, newest first.
func (s *Server) recentDeliveries() []*Delivery {
	recent := filter(s.hooks.log, func(d *Delivery) bool { return s.now().Sub(d.Time) < redeliveryTime })
	slices.Reverse(recent)
	return recent
}

func (s *Server) listDeliveries(c *call) reply {
	recent := s.recentDeliveries()
	if cursor := c.query("cursor"); cursor != "" {
		var from int64
		if _, err := fmt.Sscanf(cursor, "v1_%d", &from); err != nil {
			return refuse(http.StatusBadRequest, "Invalid cursor")
		}
		recent = filter(recent, func(d *Delivery) bool { return d.ID <= from })
	}
	size := min(c.pageSize(), len(recent))
	answer := ok(each(recent[:size], (*Delivery).json))
	if size < len(recent) {
		answer = answer.with("Link", c.link("next", "cursor", fmt.Sprint("v1_", recent[size].ID)))
	}
	return answer
}

func (s *Server) getDelivery(c *call) reply {
	d := find(s.recentDeliveries(), func(d *Delivery) bool { return d.ID == c.id("id") })
	if d == nil {
		return notFound()
	}
	body := d.json()
	body["request"] = object{"payload": json.RawMessage(d.Payload),
		"headers": object{"X-GitHub-Event": d.Event, "X-GitHub-Delivery": d.GUID}}
	return ok(body)
}

func (s *Server) redeliver(c *call) reply {
	d := find(s.recentDeliveries(), func(d *Delivery) bool { return d.ID == c.id("id") })
	if d == nil {
		return notFound()
	}
	again := *d
	s.hooks.outbox = append(s.hooks.outbox, &again)
	return reply{status: http.StatusAccepted, body: object{}}
}

func (d *Delivery) json() object {
	status := "OK"
	if d.Status == 0 {
		status = "failed to connect to host"
	} else if d.Status/100 != 2 {
		status = fmt.Sprint("Invalid HTTP Response: ", d.Status)
	}
	body := object{"id": d.ID, "guid": d.GUID, "delivered_at": stamp(d.Time), "redelivery": d.Redelivery,
		"duration": 0.01, "status": status, "status_code": d.Status, "event": d.Event, "action": orNull(d.Action),
		"installation_id": d.installation, "repository_id": nil}
	if d.repo != 0 {
		body["repository_id"] = d.repo
	}
	return body
}

func nodeID(kind string, id int64) string { return kind + "_kw" + strconv.FormatInt(id, 36) }
