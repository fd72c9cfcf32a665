package status

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/planeguard/planeguard/internal/certificates"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// These are ANSI colour codes. All have two digits, so they widen every cell of a table by the same amount.
const (
	red           = 31
	green         = 32
	yellow        = 33
	defaultColour = 39
)

var (
	answerColours = map[Answer]int{Yes: green, No: red, Unknown: yellow}
	healthColours = map[Health]int{Up: green, Down: red, HealthUnknown: yellow}
	yesNo         = map[bool]cell{true: {"yes", green}, false: {"no", yellow}}
	trailingSpace = regexp.MustCompile(` +\n`)
)

type cell struct {
	text   string
	colour int
}

func plain(text string) cell  { return cell{text: text} }
func orDash(text string) cell { return plain(cmp.Or(text, "-")) }

// page collects lines of tab-separated cells. All text passes through it, and loses any control characters.
type page struct {
	lines    strings.Builder
	coloured bool
}

// once returns the text, unless the page has it already.
func (p *page) once(text string) string {
	if text != "" && strings.Contains(p.lines.String(), message.Clip(text)) {
		return "(as above)"
	}
	return text
}

func (p *page) row(cells ...cell) {
	var texts []string
	for _, c := range cells {
		text := message.Clip(strings.ReplaceAll(c.text, "\n", "; "))
		if p.coloured {
			text = fmt.Sprintf("\x1b[%dm%s\x1b[%dm", cmp.Or(c.colour, defaultColour), text, defaultColour)
		}
		texts = append(texts, text)
	}
	p.lines.WriteString(strings.Join(texts, "\t") + "\n")
}

func (p *page) header(columns string) {
	p.row(kube.Map(strings.Fields(strings.ToUpper(columns)), plain)...)
}

// section starts a table after an empty line, unless the table will have no rows.
func (p *page) section(columns string, rows int) {
	if rows > 0 {
		p.row()
		p.header(columns)
	}
}

// String aligns the columns. A line with a single cell ends a table, so each table has its own widths.
func (p *page) String() string {
	var out strings.Builder
	aligned := tabwriter.NewWriter(&out, 0, 0, 3, ' ', 0)
	fmt.Fprintf(aligned, "%s", &p.lines)
	_ = aligned.Flush() // It writes to memory.
	return trailingSpace.ReplaceAllString(out.String(), "\n")
}

// Text returns one line, which begins with the answer.
func (d Drain) Text(coloured bool) string {
	p := page{coloured: coloured}
	p.row(cell{string(d.CanDrain) + ": " + d.Reason, answerColours[d.CanDrain]})
	return p.String()
}

// Text returns the tables for people.
func (r Report) Text(coloured bool) string {
	p := page{coloured: coloured}
	switch {
	case !r.Operator.Current:
		p.row(cell{"Out of date: " + r.Operator.Problem + ".", red})
	case r.Operator.Version == "":
		p.row(plain("The operator is running. Its first rollout is under way."))
	default:
		p.row(plain("The operator is running. Version: " + r.Operator.Version))
	}
	for _, warning := range r.Warnings {
		p.row(cell{"Warning: " + warning, yellow})
	}
	p.section("NODE CAN-DRAIN WHY", len(r.Nodes))
	for _, d := range r.Nodes {
		if d.CanDrain != Yes {
			d.Reason = p.once(d.Reason)
		}
		p.row(plain(d.Node), cell{string(d.CanDrain), answerColours[d.CanDrain]}, plain(d.Reason))
	}
	for _, g := range r.Guards {
		p.guard(g)
	}
	p.machines(r.Machines)
	for _, unfinished := range r.Rolls {
		p.row()
		p.roll(unfinished)
	}
	if len(r.Locks) > 0 {
		p.row()
		p.locks(r.Locks)
	}
	p.section("ADDRESS POOL HOLDER PREFERRED NOTE", len(r.Addresses))
	for i, a := range r.Addresses {
		holder := plain(a.Holder)
		if a.StaticPod != "" {
			holder = cell{"unknown", yellow}
		} else if a.Holder == "" {
			holder = cell{"<none>", red}
		}
		if i > 0 && r.Addresses[i-1].Pool == a.Pool && r.Addresses[i-1].StaticPod == a.StaticPod {
			a.Problem = "" // The pool's first row already shows it.
		}
		p.row(orDash(a.Address), orDash(a.Pool), holder, orDash(a.PreferredNode), plain(a.Problem))
	}
	p.servicePools(r.ServicePools)
	p.section("GUEST PHASE ENDPOINT REACHABLE NOTE", len(r.Guests))
	for _, g := range r.Guests {
		if g.OmittedNodes > 0 {
			g.Message = fmt.Sprintf("%d more Nodes are unready. %s", g.OmittedNodes, g.Message)
		}
		p.row(plain(g.Name), orDash(g.Phase), orDash(g.Endpoint), yesNo[g.Reachable], plain(g.Message))
	}
	p.section("UNREADY-NODE GUEST CLEANUP WHY", len(r.Cleanup))
	for _, n := range r.Cleanup {
		reason := plain(n.Reason)
		if n.HeldBack {
			reason = cell{n.Reason + " (blocked)", yellow}
		}
		p.row(plain(n.Node), orDash(n.Guest), reason, plain(n.Message))
	}
	return p.String()
}

func (p *page) servicePools(pools []ServicePool) {
	p.section("SERVICE-POOL ASSIGNED FREE HOLDERS NOTE", len(pools))
	var pending [][]cell
	for _, pool := range pools {
		var holders []string
		for _, holder := range pool.Holders {
			holders = append(holders, fmt.Sprintf("%s=%d", holder.Node, holder.Count))
		}
		p.row(plain(pool.Pool), plain(fmt.Sprint(pool.Assigned)), plain(fmt.Sprint(pool.Free)),
			orDash(message.List(holders)), plain(pool.Problem))
		for _, service := range pool.Pending {
			row := []cell{plain(service.Name), {service.Reason, yellow}, plain(service.Message)}
			if !slices.ContainsFunc(pending, func(other []cell) bool { return slices.Equal(other, row) }) {
				pending = append(pending, row)
			}
		}
	}
	p.section("PENDING-SERVICE REASON WHY", len(pending))
	for _, row := range pending {
		p.row(row...)
	}
}

func (p *page) guard(g Guard) {
	p.row()
	title := "Guard " + g.Namespace + "/" + g.Name
	if g.MinAvailable == nil {
		p.row(cell{title + " is not active", yellow})
		return
	}
	healthy := 0
	allOperands := map[string]Health{}
	for _, m := range g.Members {
		maps.Copy(allOperands, m.Operands)
		if m.Healthy {
			healthy++
		}
	}
	title += fmt.Sprintf(": %d of %d members healthy, %d needed", healthy, len(g.Members), *g.MinAvailable)
	p.row(plain(title))
	operands := slices.Sorted(maps.Keys(allOperands))
	p.header("NODE GUARDED " + strings.Join(operands, " ") + " NOTE")
	for _, m := range g.Members {
		row := []cell{plain(m.Node), yesNo[m.Guarded]}
		for _, operand := range operands {
			health := m.Operands[operand]
			row = append(row, cell{cmp.Or(string(health), "-"), healthColours[health]})
		}
		switch {
		case p.once(m.Message) != m.Message:
			m.Message = strings.ToLower(m.State)
		case m.Cordoned && m.Message == "":
			m.Message = "cordoned"
		}
		p.row(append(row, plain(m.Message))...)
	}
	for line := range strings.Lines(g.Unverified) {
		if line = strings.TrimSpace(line); p.once(line) == line {
			p.row(cell{"Not protected: " + line, yellow})
		}
	}
	for line := range strings.Lines(g.Unchecked) {
		p.row(cell{"Warning: " + strings.TrimSpace(line), yellow})
	}
	if g.Etcd != nil {
		p.etcd(*g.Etcd)
	}
	p.certificates(g)
}

// LocksText returns the table of turns alone.
func LocksText(locks []Lock) string {
	var p page
	p.locks(locks)
	return p.String()
}

func (p *page) locks(locks []Lock) {
	p.header("NODE TURN GUARD OWNER REASON PHASE AGE WAITING-FOR")
	for _, l := range locks {
		var age string
		if l.GrantedAt != nil {
			age = duration.HumanDuration(max(time.Since(l.GrantedAt.Time), 0))
		}
		if l.Kind != string(turn.Lock) {
			l.Owner = ""
		}
		p.row(plain(l.Node), plain(l.Kind), plain(l.Guard), orDash(l.Owner), orDash(l.Reason), plain(l.Phase),
			orDash(age), plain(p.once(l.WaitingFor)))
	}
}

func (p *page) etcd(etcd Etcd) {
	voters := len(kube.Filter(etcd.Members, func(m EtcdMember) bool { return !m.Learner }))
	quorum := fmt.Sprintf("etcd: %d voters, %d needed, ", voters, voters/2+1)
	title := plain(quorum + "no alarm")
	if len(etcd.Alarms) > 0 {
		title = cell{quorum + "alarm " + message.List(etcd.Alarms), red}
	}
	p.row()
	p.row(title)
	p.header("ID NODE ROLE SIZE IN-USE QUOTA NOTE")
	for _, m := range etcd.Members {
		role, note := "voter", cell{}
		if m.Leader {
			role = "leader"
		} else if m.Learner {
			role = "learner"
		}
		if m.Down {
			note = cell{"down", red}
		}
		size := plain(message.Bytes(m.SizeBytes))
		if (protocol.Database{Size: m.SizeBytes, Quota: m.QuotaBytes}).IsNearlyFull() {
			size.colour = yellow
		}
		p.row(plain(m.ID), orDash(m.Node), plain(role), size, plain(message.Bytes(m.InUseBytes)),
			plain(message.Bytes(m.QuotaBytes)), note)
	}
}

// certificates has a column for each member, with the time that is left.
func (p *page) certificates(g Guard) {
	left := map[string]map[string]cell{}
	for _, c := range g.Certificates {
		if c.AwaitsRestart {
			c.Name += ", until it restarts"
		}
		if left[c.Name] == nil {
			left[c.Name] = map[string]cell{}
		}
		timeLeft := plain(certificates.TimeLeft(c.NotAfter.Time))
		if (protocol.Certificate{NotAfter: c.NotAfter.Time}).ExpiresSoon(time.Now()) {
			timeLeft.colour = yellow
		}
		left[c.Name][c.Node] = timeLeft
	}
	if len(left) == 0 {
		return
	}
	columns := func(first string, of func(node string) cell) []cell {
		return append([]cell{plain(first)}, kube.Map(g.Members, func(m Member) cell { return of(m.Node) })...)
	}
	p.row()
	p.row(columns("CERTIFICATE", plain)...)
	for _, name := range slices.Sorted(maps.Keys(left)) {
		p.row(columns(name, func(node string) cell { return cmp.Or(left[name][node], plain("-")) })...)
	}
}
