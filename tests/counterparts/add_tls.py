"""Puts TLS in front of the loopback server at HOST:PORT, with a new certificate in the current directory."""

import asyncio
import ssl
import subprocess
import sys


async def copy(reader, writer):
    while block := await reader.read(1 << 16):
        writer.write(block)
        await writer.drain()
    writer.close()


async def pass_on(reader, writer):
    back, forth = await asyncio.open_connection(*sys.argv[1].split(":"))
    await asyncio.gather(copy(reader, forth), copy(back, writer), return_exceptions=True)


async def main():
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -days 2"
    extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    files = "-keyout key.pem -out certificate.pem"
    subprocess.run(f"{request} {extensions} {files}".split(), check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("certificate.pem", "key.pem")
    server = await asyncio.start_server(pass_on, "127.0.0.1", 0, ssl=tls)
    print(f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


asyncio.run(main())
