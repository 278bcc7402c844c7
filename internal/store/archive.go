package store

import (
	"bufio"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"
)

// A backup is gzip, whose checksum reveals damage, around lines of JSON. The
// first line is the header and the last the trailer. A log's line is followed
// by its bytes.
const backupFormat = 1

// ErrBadBackup means that a backup is truncated, damaged or no backup at all.
var ErrBadBackup = errors.New("not a complete Retrial backup")

// line is one line of a backup. Exactly one field is set.
type line struct {
	Format int          `json:"retrial_backup,omitempty"`
	Record *savedRecord `json:"record,omitempty"`
	Entry  *savedEntry  `json:"entry,omitempty"`
	Item   *savedItem   `json:"item,omitempty"`
	Log    *savedLog    `json:"log,omitempty"`
	End    *int         `json:"end,omitempty"` // the number of lines between header and trailer
}

type savedRecord struct {
	Key   string `json:"key"`
	Value []byte `json:"value"`
}

type savedEntry struct {
	List  string `json:"list"`
	ID    string `json:"id"`
	Value []byte `json:"value"`
}

// savedItem converts to and from Queued, so neither can change unnoticed.
type savedItem struct {
	Queue     string        `json:"queue"`
	ID        string        `json:"id"`
	Payload   []byte        `json:"payload,omitempty"`
	Priority  Priority      `json:"priority,omitempty"`
	Group     string        `json:"group,omitempty"`
	Once      time.Duration `json:"once_ns,omitempty"`
	State     State         `json:"state"`
	Attempts  int           `json:"attempts,omitempty"`
	LastError string        `json:"last_error,omitempty"`
	Enqueued  time.Time     `json:"enqueued"`
	At        time.Time     `json:"at"`
}

type savedLog struct {
	Key  string `json:"key"`
	Size int64  `json:"size"`
}

func (l line) check() error {
	switch {
	case l.Record != nil:
		return CheckNames(l.Record.Key)
	case l.Entry != nil:
		return CheckNames(l.Entry.List, l.Entry.ID)
	case l.Item != nil:
		return Queued(*l.Item).Check()
	case l.Log != nil && l.Log.Size >= 0:
		return CheckLogKey(l.Log.Key)
	}
	return errors.New("a line of an unknown kind")
}

// archiveReader reads the lines between a backup's header and its trailer.
type archiveReader struct {
	r     *bufio.Reader
	body  io.LimitedReader // the bytes of the last line's log
	lines int
}

func badBackup(cause error) error {
	if errors.Is(cause, io.EOF) || errors.Is(cause, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: it ends early", ErrBadBackup)
	}
	return fmt.Errorf("%w: %w", ErrBadBackup, cause)
}

// readArchive calls visit for each line, with the log's bytes if it has any,
// and succeeds only if the backup is whole.
func readArchive(r io.Reader, visit func(l line, body io.Reader) error) error {
	unzipped, err := gzip.NewReader(r)
	if err != nil {
		return badBackup(err)
	}
	a := &archiveReader{r: bufio.NewReader(unzipped)}
	header, err := a.next()
	switch {
	case err != nil:
		return badBackup(err)
	case header.Format < 1:
		return badBackup(errors.New("it has no header"))
	case header.Format > backupFormat:
		return fmt.Errorf("the backup was %w", newerFormat(header.Format, backupFormat))
	}
	for ; ; a.lines++ {
		l, err := a.next()
		if err != nil {
			return badBackup(err)
		}
		if l.End != nil {
			return a.finish(*l.End)
		}
		if err := l.check(); err != nil {
			return badBackup(err)
		}
		if err := visit(l, &a.body); err != nil {
			return err
		}
	}
}

func (a *archiveReader) next() (l line, err error) {
	if _, err := io.Copy(io.Discard, &a.body); err != nil {
		return l, err
	}
	text, err := a.r.ReadBytes('\n')
	if err != nil {
		return l, err
	}
	if err := json.Unmarshal(text, &l); err != nil {
		return l, err
	}
	if l.Log != nil {
		a.body = io.LimitedReader{R: a.r, N: l.Log.Size}
	}
	return l, nil
}

// finish reads on to the end, where gzip compares its checksum.
func (a *archiveReader) finish(lines int) error {
	extra, err := io.Copy(io.Discard, a.r)
	if err != nil {
		return badBackup(err)
	}
	if extra > 0 || lines != a.lines {
		return badBackup(errors.New("its trailer does not match its content"))
	}
	return nil
}
