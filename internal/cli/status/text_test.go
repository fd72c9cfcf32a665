package status

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var sample = Report{
	Operator: Operator{Current: true, Version: "v1"},
	Nodes:    []Drain{{"m1", No, "etcd: m2 is down"}, {"m2", Yes, "fine"}},
	Guards: []Guard{{Name: "etcd", Namespace: "ns", MinAvailable: new(int32(1)), Members: []Member{
		{Node: "m1", Guarded: true, Healthy: true, Operands: map[string]Health{"etcd": Up}},
		{Node: "m2", Cordoned: true},
	}}},
	Guests: []Guest{{Name: "ns/blue", Phase: "Failed", Message: "a tenant's \x1b[2J\ttext\nyes"}},
}

func TestTextIsTablesWithNoControlCharactersOfTheClusters(t *testing.T) {
	require.Equal(t, `The operator is running. Version: v1

NODE   CAN-DRAIN   WHY
m1     no          etcd: m2 is down
m2     yes         fine

Guard ns/etcd: 1 of 2 members healthy, 1 needed
NODE   GUARDED   ETCD   NOTE
m1     yes       up
m2     no        -      cordoned

GUEST     PHASE    ENDPOINT   REACHABLE   NOTE
ns/blue   Failed   -          no          a tenant's [2J text; yes
`, sample.Text(false))
}

func TestColourMovesNothing(t *testing.T) {
	coloured := sample.Text(true)
	require.True(t, strings.Contains(coloured, "\x1b[31mno\x1b[39m"))
	require.Equal(t, sample.Text(false), trailingSpace.ReplaceAllString(regexp.MustCompile("\x1b\\[\\d\\dm").ReplaceAllString(coloured, ""), "\n"))
}
