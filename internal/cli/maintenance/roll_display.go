package maintenance

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/planeguard/planeguard/internal/cli/status"
	"github.com/planeguard/planeguard/internal/roll"
)

// These are ANSI codes. A line that wrapped would spoil the count of those to erase.
const (
	eraseLinesAbove = "\x1b[%dF\x1b[J"
	wrapOff, wrapOn = "\x1b[?7l", "\x1b[?7h"
)

// display passes lines on. On a terminal it also keeps a table of the roll below them.
type display struct {
	mu  sync.Mutex
	out io.Writer
	// isLive is whether there is a table. roll is nil while that is hidden.
	isLive bool
	roll   *roll.Roll
	// drawn is how many lines of the table are on the screen.
	drawn int
	clock *time.Timer
}

func newDisplay(out io.Writer) *display {
	file, isFile := out.(*os.File)
	return &display{out: out, isLive: isFile && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"}
}

// Write takes whole lines.
func (d *display) Write(lines []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.erase()
	defer d.draw()
	return d.out.Write(lines)
}

// show puts the roll in the table.
func (d *display) show(r roll.Roll) {
	d.mu.Lock()
	defer d.mu.Unlock()
	r.Members = slices.Clone(r.Members)
	d.erase()
	d.roll = &r
	d.draw()
}

// hide leaves the terminal to the command, until the next show.
func (d *display) hide() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.erase()
	d.roll = nil
}

// close leaves the table on the screen as it is.
func (d *display) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.isLive, d.drawn = false, 0
}

func (d *display) erase() {
	if d.drawn > 0 {
		fmt.Fprintf(d.out, eraseLinesAbove, d.drawn)
	}
	d.drawn = 0
}

func (d *display) draw() {
	if !d.isLive || d.roll == nil {
		return
	}
	table := "\n" + status.RollText(*d.roll)
	_, _ = io.WriteString(d.out, wrapOff+table+wrapOn) // A terminal that has gone must not stop the roll.
	d.drawn = strings.Count(table, "\n")
	if d.clock == nil {
		d.clock = time.AfterFunc(time.Second, d.redraw)
	}
	d.clock.Reset(time.Second)
}

func (d *display) redraw() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.erase()
	d.draw()
}
