package status

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/planeguard/planeguard/internal/controller/message"
)

// colour is an ANSI code. All have two digits, so that they widen every cell of a table alike.
type colour int

const (
	red    colour = 31
	green  colour = 32
	yellow colour = 33
	plain  colour = 39
)

var (
	answerColours = map[Answer]colour{Yes: green, No: red, Unknown: yellow}
	healthColours = map[Health]colour{Up: green, Down: red, Unproven: yellow}
)

type cell struct {
	text   string
	colour colour
}

func cells(texts ...string) (row []cell) {
	for _, text := range texts {
		row = append(row, cell{text: text})
	}
	return row
}

// page is the only way to the terminal, and strips whatever the cluster's text has of control characters.
type page struct {
	strings.Builder
	coloured bool
}

func (p *page) paint(c cell) string {
	text := message.Clip(strings.ReplaceAll(c.text, "\n", "; "))
	if !p.coloured {
		return text
	}
	return fmt.Sprintf("\x1b[%dm%s\x1b[%dm", cmp.Or(c.colour, plain), text, plain)
}

func (p *page) line(c colour, format string, args ...any) {
	fmt.Fprintln(p, p.paint(cell{fmt.Sprintf(format, args...), c}))
}

func (p *page) table(header []string, rows [][]cell) {
	columns := tabwriter.NewWriter(p, 0, 0, 3, ' ', 0)
	for _, row := range append([][]cell{cells(header...)}, rows...) {
		var texts []string
		for _, c := range row {
			texts = append(texts, p.paint(c))
		}
		fmt.Fprintln(columns, strings.Join(texts, "\t"))
	}
	_ = columns.Flush() // It writes to memory.
}

// section is a table after an empty line, or nothing if it has no rows.
func (p *page) section(header string, rows [][]cell) {
	if len(rows) > 0 {
		fmt.Fprintln(p)
		p.table(strings.Fields(header), rows)
	}
}

// Text returns one line, which begins with the answer.
func (d Drain) Text(coloured bool) string {
	p := page{coloured: coloured}
	p.line(answerColours[d.CanDrain], "%s: %s", d.CanDrain, d.Reason)
	return p.String()
}

var trailingSpace = regexp.MustCompile(` +\n`)

// Text returns the tables for people.
func (r Report) Text(coloured bool) string {
	p := &page{coloured: coloured}
	if r.Operator.Current {
		p.line(plain, "The operator is running. %s", versionNote(r.Operator.Version))
	} else {
		p.line(red, "Out of date: %s.", r.Operator.Problem)
	}
	for _, warning := range r.Warnings {
		p.line(yellow, "Warning: %s", warning)
	}
	var rows [][]cell
	for _, d := range r.Nodes {
		rows = append(rows, []cell{{text: d.Node}, {string(d.CanDrain), answerColours[d.CanDrain]}, {text: d.Reason}})
	}
	p.section("NODE CAN-DRAIN WHY", rows)
	for _, g := range r.Guards {
		p.guard(g)
	}
	p.section("ADDRESS POOL HOLDER PREFERRED NOTE", addressRows(r.Addresses))
	p.section("GUEST PHASE ENDPOINT REACHABLE NOTE", guestRows(r.Guests))
	p.section("UNREADY-NODE GUEST CLEANUP WHY", cleanupRows(r.Cleanup))
	return trailingSpace.ReplaceAllString(p.String(), "\n")
}

func versionNote(version string) string {
	if version == "" {
		return "Its first rollout is under way."
	}
	return "Version: " + version
}

func (p *page) guard(g Guard) {
	fmt.Fprintln(p)
	if g.MinAvailable == nil {
		p.line(yellow, "Guard %s/%s is not active", g.Namespace, g.Name)
		return
	}
	healthy, seen := 0, map[string]Health{}
	for _, m := range g.Members {
		if maps.Copy(seen, m.Operands); m.Healthy {
			healthy++
		}
	}
	p.line(plain, "Guard %s/%s: %d of %d members healthy, %d needed", g.Namespace, g.Name, healthy, len(g.Members), *g.MinAvailable)
	operands := slices.Sorted(maps.Keys(seen))
	var rows [][]cell
	for _, m := range g.Members {
		row := []cell{{text: m.Node}, yesNo(m.Guarded)}
		for _, operand := range operands {
			health := m.Operands[operand]
			row = append(row, cell{cmp.Or(string(health), "-"), healthColours[health]})
		}
		if m.Cordoned && m.Message == "" {
			m.Message = "cordoned"
		}
		rows = append(rows, append(row, cell{text: m.Message}))
	}
	p.table(strings.Fields(strings.ToUpper("node guarded "+strings.Join(operands, " ")+" note")), rows)
}

func yesNo(isSo bool) cell {
	if isSo {
		return cell{string(Yes), green}
	}
	return cell{string(No), yellow}
}

func addressRows(addresses []Address) (rows [][]cell) {
	for i, a := range addresses {
		holder := cell{text: a.Holder}
		if a.Holder == "" {
			holder = cell{"<none>", red}
		}
		if i > 0 && addresses[i-1].Pool == a.Pool {
			a.Problem = ""
		}
		rows = append(rows, slices.Concat(cells(cmp.Or(a.Address, "-"), a.Pool), []cell{holder}, cells(cmp.Or(a.PreferredNode, "-"), a.Problem)))
	}
	return rows
}

func guestRows(guests []Guest) (rows [][]cell) {
	for _, g := range guests {
		if g.OmittedNodes > 0 {
			g.Message = fmt.Sprintf("%d more Nodes are unready. %s", g.OmittedNodes, g.Message)
		}
		rows = append(rows, append(cells(g.Name, cmp.Or(g.Phase, "-"), cmp.Or(g.Endpoint, "-")), yesNo(g.Reachable), cell{text: g.Message}))
	}
	return rows
}

func cleanupRows(nodes []CleanupNode) (rows [][]cell) {
	for _, n := range nodes {
		reason := cell{text: n.Reason}
		if n.HeldBack {
			reason = cell{n.Reason + " (held back)", yellow}
		}
		rows = append(rows, append(cells(n.Node, cmp.Or(n.Guest, "-")), reason, cell{text: n.Message}))
	}
	return rows
}
