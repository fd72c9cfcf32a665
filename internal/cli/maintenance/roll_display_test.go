package maintenance

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/internal/roll"
)

func TestOnlyATerminalGetsTheTable(t *testing.T) {
	r := roll.Roll{Name: "kernel", RunBy: "alice", Members: []roll.Member{{Node: "m1", Step: roll.Failed, Message: "\x1b[2Jexit code 7"}}}
	const table = wrapOff + "\nRoll kernel: 0 of 1 members done, last run by alice\nNODE   STEP     AGE   NOTE\nm1     Failed   -     [2Jexit code 7\n" + wrapOn
	erase := fmt.Sprintf(eraseLinesAbove, 4)
	for isLive, want := range map[bool]string{
		false: "one\ntwo\n",
		true:  table + erase + "one\n" + table + erase + "two\n" + table,
	} {
		var screen strings.Builder
		d := newDisplay(&screen)
		d.isLive = isLive
		d.show(r)
		fmt.Fprintln(d, "one")
		d.hide()
		fmt.Fprintln(d, "two")
		d.show(r)
		d.close()
		require.Equal(t, want, screen.String())
	}
}
