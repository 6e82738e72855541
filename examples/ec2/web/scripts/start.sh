#!/bin/sh
set -e
systemctl daemon-reload
systemctl enable --now web
systemctl is-active web
