package agent

import (
	"context"
	"maps"
	"math/rand/v2"
	"sync"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// pinger asks other agents through the reports ConfigMap, and answers them there. That takes two writes, and works
// wherever the cluster does: for a member with no API server, or one that a firewall hides.
type pinger struct {
	node     string
	reporter *reporter
	asked    wakeUp

	mu  sync.Mutex
	own protocol.Pings
	// last is the number of the last question. It starts anywhere, so that no answer to an earlier process is believed.
	last int64
	// others has what each other member last wrote, and received is closed when that is next read.
	others   map[string]protocol.Pings
	received chan struct{}
}

func newPinger(node string, reporter *reporter) *pinger {
	return &pinger{
		node: node, reporter: reporter, asked: newWakeUp(), received: make(chan struct{}),
		own:  protocol.Pings{Asked: map[string]int64{}},
		last: rand.Int64N(1 << 52), //nolint:gosec // It is no secret.
	}
}

// ask returns what the node's agent finds after this call has begun.
func (p *pinger) ask(ctx context.Context, node string) (protocol.Health, error) {
	p.mu.Lock()
	p.last++
	number := p.last
	p.own.Asked[node] = number
	p.reporter.set(kube.JSON(p.own))
	p.mu.Unlock()
	for {
		p.mu.Lock()
		answer, last, received := p.others[node].Answers[p.node], p.last, p.received
		p.mu.Unlock()
		// The answer to a later question is as good.
		if answer.Number >= number && answer.Number <= last {
			return answer.Health, nil
		}
		select {
		case <-received:
		case <-ctx.Done():
			return protocol.Health{}, ctx.Err()
		}
	}
}

// receive takes the data of the reports ConfigMap.
func (p *pinger) receive(members []protocol.Member, data map[string]string) {
	others := map[string]protocol.Pings{}
	for _, member := range members {
		if pings := protocol.Decode[protocol.Pings](data[protocol.PingsKey(member.Node)]); pings != nil {
			others[member.Node] = *pings
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.others = others
	close(p.received)
	p.received = make(chan struct{})
	p.asked.send()
}

// answer checks this member whenever there is a new question, until the context ends.
func (p *pinger) answer(ctx context.Context, check func(context.Context) protocol.Health) {
	var answered map[string]int64
	for p.asked.await(ctx) {
		questions := p.questions()
		if maps.Equal(questions, answered) {
			continue
		}
		health, answers := check(ctx), map[string]protocol.Answer{}
		for node, number := range questions {
			answers[node] = protocol.Answer{Number: number, Health: health}
		}
		answered = questions
		p.mu.Lock()
		p.own.Answers = answers
		p.reporter.set(kube.JSON(p.own))
		p.mu.Unlock()
	}
}

// questions returns the number of each other member's last question to this one.
func (p *pinger) questions() map[string]int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	questions := map[string]int64{}
	for node, pings := range p.others {
		if number, isAsked := pings.Asked[p.node]; isAsked {
			questions[node] = number
		}
	}
	return questions
}
