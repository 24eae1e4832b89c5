#!/usr/bin/env bash
. suites/lib/herdr-routing.sh
