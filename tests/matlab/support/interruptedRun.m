function interruptedRun()
    % INTERRUPTEDRUN A client's run with one worker, which Ctrl-C ends while its space is full.

    [space, cleanup] = gpuferry.temporarySpace; %#ok<ASGLU>
    gpuferry.newTotal('Name', 'total', 'Space', space);
    gpuferry.newQueue('Name', 'queue', 'Space', space);
    gpuferry.put('runs', space);
    g = gpuferry.Group('g', 1, 2, 'Timeout', 60, 'Space', space);
    gpuferry.exportArray(allReduce(g, place(ones(600))), 'Space', space);
    barrier(g);
    part = gpuferry.importArray('part', 'Space', space); %#ok<NASGU>
    pressCtrlC();
end
