package client

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/ray"
)

const ticketParameter = "ticket"

// Dashboard serves the head's dashboard on this machine's loopback, to whoever has the link that it prints.
func Dashboard(c *cli.Context) error {
	port := c.Flags.Int("port")
	if port < 0 || port > 65535 {
		return c.Usagef("--port: %d is not a port", port)
	}
	return withCluster(c, func(head *fleet.Node, cluster ray.Cluster) error {
		if cluster.DashboardPort == 0 {
			return errors.New("the cluster was started with --no-dashboard")
		}
		listener, err := new(net.ListenConfig).Listen(c, "tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
		if err != nil {
			return exit.Hint(err, "leave out --port to get a free one")
		}
		port = listener.Addr().(*net.TCPAddr).Port
		host, _ := os.Hostname()
		c.Logf("on your own computer, run: ssh -N -L %d:127.0.0.1:%d %s@%s", port, port, os.Getenv("USER"), host)
		c.Logf("then open this link. It works once, and a new one follows. Ctrl-C stops.")
		g := &gate{port: port, pass: rand.Text(), inside: proxyTo(head, cluster)}
		g.issueTicket()
		server := &http.Server{Handler: g, ReadHeaderTimeout: time.Minute}
		defer server.Close()
		go server.Serve(listener) //nolint:errcheck // it ends with Close
		if err := await(c, head, ray.Watch, false); c.Err() == nil {
			c.Logf("the Ray cluster has ended")
			return err
		}
		return nil
	})
}

// proxyTo adds the cluster's token, which therefore never reaches a browser.
func proxyTo(head *fleet.Node, cluster ray.Cluster) http.Handler {
	target := &url.URL{Scheme: "http", Host: fmt.Sprint("127.0.0.1:", cluster.DashboardPort)}
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Header.Del("Cookie")
			r.Out.Header.Set("Authorization", "Bearer "+cluster.Token)
		},
		Transport: &http.Transport{DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			client, err := head.Connect(ctx)
			if err != nil {
				return nil, err
			}
			return client.DialContext(ctx, network, address)
		}},
		ErrorLog: log.New(io.Discard, "", 0), // browsers drop requests all the time
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			w.Header().Set("Refresh", "2")
			http.Error(w, "Ray's dashboard does not answer yet: "+err.Error(), http.StatusBadGateway)
		},
	}
}

// A gate keeps out this machine's other users, who can all reach its loopback. A ticket buys the cookie once, so a
// link that stays in a log or a browser's history is worthless.
type gate struct {
	port   int
	pass   string
	inside http.Handler

	mutex  sync.Mutex
	ticket string
}

func (g *gate) issueTicket() {
	g.ticket = rand.Text()
	fmt.Printf("http://127.0.0.1:%d/?%s=%s\n", g.port, ticketParameter, g.ticket)
}

func (g *gate) redeem(ticket string) bool {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	valid := subtle.ConstantTimeCompare([]byte(ticket), []byte(g.ticket)) == 1
	if valid {
		g.issueTicket()
	}
	return valid
}

func (g *gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name := fmt.Sprint("berth-", g.port) // browsers share cookies between ports
	if g.redeem(r.URL.Query().Get(ticketParameter)) {
		http.SetCookie(w, &http.Cookie{Name: name, Value: g.pass, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode})
		http.Redirect(w, r, "/", http.StatusSeeOther)
		return
	}
	if cookie, err := r.Cookie(name); err != nil || subtle.ConstantTimeCompare([]byte(cookie.Value), []byte(g.pass)) != 1 {
		http.Error(w, "Open the newest link that 'berth-ray dashboard' printed.", http.StatusForbidden)
		return
	}
	http.NewCrossOriginProtection().Handler(g.inside).ServeHTTP(w, r)
}
