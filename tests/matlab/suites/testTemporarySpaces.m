function tests = testTemporarySpaces()
    % TESTTEMPORARYSPACES Runs that leave nothing behind, however they end.

    tests = localfunctions;
end

function oneOutputIsAnError()
    expectError('invalidArgument', 'Call [space, cleanup] =', @() disp(gpuferry.temporarySpace));
end

function theSpaceEndsWithItsCleanup()
    [space, cleanup] = gpuferry.temporarySpace; %#ok<ASGLU>
    key = gpuferry.exportArray(place(1), 'Name', 'x', 'Space', space);
    g = gpuferry.Group('g', 1, 1, 'Space', space);
    expectArray(allReduce(g, gpuferry.importArray('x', 'Space', space)), 1);
    assert(isempty(gpuferry.list));

    % As when a script runs again.
    [next, cleanup] = gpuferry.temporarySpace; %#ok<ASGLU>
    assert(isempty(gpuferry.list('Space', next)));
    awaitEnd(space);
    expectError('keeperLost', 'has ended', @() gpuferry.exportArray(1, 'Space', space));
    gpuferry.release(key, 'Space', space);
end

function theSpaceEndsWithItsMaker()
    maker = Process({'[space, cleanup] = gpuferry.temporarySpace;'
                     'gpuferry.newQueue(''Name'', ''q'', ''Space'', space);'
                     'gpuferry.exportArray(space, ''Name'', ''space''); pause(60);'});
    space = gpuferry.importArray('space', 'Timeout', 60, 'Release', true);
    gpuferry.put('q', place(1), 'Space', space);
    expectArray(gpuferry.take('q', 'Space', space), 1);
    signal(maker, 'KILL');
    expectError('keeperLost', 'has ended', @() gpuferry.take('q', 'Timeout', 60, 'Space', space));
end

function ctrlCAndRunAgainGrowsNothing()
    % This process is a pool's worker. The client is interrupted as it waits for one more part.
    skipUnless(isOctave(), 'MATLAB takes Ctrl-C only from a terminal');
    runs = 20;
    gpuferry.newQueue('Name', 'runs');
    client = Process([repmat({'interruptedRun();'}, 5, 1); {'before = footprint();'}
                      repmat({'interruptedRun();'}, runs - 5, 1)
                      {'try, awaitFlat(before); exit(0); catch, disp(lasterr); exit(1); end'}], ...
                     '', true);
    for k = 1:runs
        space = gpuferry.take('runs', 'Timeout', 60);
        g = gpuferry.Group('g', 2, 2, 'Timeout', 60, 'Space', space);
        part = allReduce(g, place(ones(600)));
        gpuferry.accumulate('total', part, 'Space', space);
        gpuferry.put('queue', part, 'Space', space);
        gpuferry.exportArray(part, 'Name', 'part', 'Space', space);
        barrier(g);
        clear g part;
        awaitEnd(space);
        if k == 5
            before = footprint();
        end
    end
    expectSuccess(client);
    gpuferry.release('runs');
    awaitFlat(before);
end

function anInterruptedExampleLeavesNothing()
    skipUnless(isOctave(), 'MATLAB takes Ctrl-C only from a terminal');
    simulation = 'if varargin{1} == 2, pressCtrlC(); end; varargout = {ones(600)};';
    runs = @(count) repmat({'parforTotal(3); exit(2);'}, count, 1);
    check = 'try, awaitFlat(before); exit(0); catch, disp(lasterr); exit(1); end';
    expectSuccess(Process([{sprintf('replaceFunction(''walkCounts'', ''%s'');', simulation)}
                           runs(3); {'before = footprint();'}; runs(8); {check}], '', true));
end
