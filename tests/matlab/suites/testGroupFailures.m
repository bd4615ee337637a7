function tests = testGroupFailures(varargin)
    % TESTGROUPFAILURES Joining, leaving, copies, deaths, timeouts and Ctrl-C in a Group.

    tests = testsOrBody(localfunctions, varargin{:});
end

function aBadJoinSaysWhyAndLeavesTheNameFree()
    expectError('invalidArgument', 'from 1 to 2, such as spmdIndex', @() gpuferry.Group('g', 0, 2));
    expectError('invalidArgument', 'from 1 to 2', @() gpuferry.Group('g', 3, 2));
    expectError('invalidArgument', 'the size must be', @() gpuferry.Group('g', 1, 1.5));
    expectError('invalidArgument', 'Group(name, index, size)', @() gpuferry.Group('g'));
    expectError('limit', '256', @() gpuferry.Group('g', 1, 257));
    started = tic;
    expectError('timeout', 'ranks 1 and 3', @() gpuferry.Group('g', 2, 3, 'Timeout', 0.2));
    assert(toc(started) >= 0.2);
    g = gpuferry.Group(' g ', int8(1), place(1));
    assert(strcmp(g.Name, 'g') && isequal([g.Index g.Size], [1 1]));
end

function aCopyOrADeletedGroupIsInertAndEndsNothing()
    g = gpuferry.Group('g', 1, 1);
    if isOctave() % which can't save an object. Loading gives each transient property its default
        copy = gpuferry.Group();
        class = meta.class.fromName('gpuferry.Group');
        saved = class.PropertyList(~cellfun(@(it) it.Transient, class.PropertyList));
        names = cellfun(@(it) it.Name, saved, 'UniformOutput', false);
        assert(isequal(sort(names(:)'), {'Index', 'Name', 'Size'}));
    else
        file = [tempname '.mat'];
        save(file, 'g');
        copy = getfield(load(file), 'g');
    end
    expectError('invalidArgument', 'a copy from another process', @() allReduce(copy, 1));
    expectError('invalidArgument', 'a copy from another process', @() shrink(copy));
    delete(copy);
    if isOctave()
        child = fork();
        if child == 0
            delete(g);
            kill(getpid(), SIG().KILL);
        end
        waitpid(child);
    end
    expectArray(allReduce(g, place(1)), 1);
    delete(g);
    if isOctave() % MATLAB has its own error for a deleted handle
        expectError('invalidArgument', 'it was deleted', @() barrier(g));
    end
end

function survivorsShrinkAndGoOn()
    join = 'g = gpuferry.Group(''g'', %d, 3, ''Timeout'', 60);';
    dying = Process({sprintf(join, 1), 'send(g, place(7), 3); barrier(g); pause(60);'});
    other = Process({sprintf(join, 2), 'body = testGroupFailures(''survive'');', ...
                     'barrier(g); body(g);'});
    g = gpuferry.Group('g', 3, 3, 'Timeout', 60);
    barrier(g);
    signal(dying, 'KILL');
    survive(g);
    expectArray(receive(g, 1), 7);
    expectSuccess(other);
end

function survive(g)
    expectError('peerLost', 'rank 1 of group "g" has died', @() allReduce(g, place(1)));
    expectError('peerLost', 'can only be shrunk or deleted', @() barrier(g));
    survivors = shrink(g);
    assert(survivors.Size == 2 && survivors.Index == g.Index - 1 && strcmp(survivors.Name, 'g'));
    expectArray(allGather(survivors, place(g.Index), 2), [2 3]);
end

function aTimeoutNamesTheMissingAndClearingLeaves()
    onRanks(2, 'testGroupFailures', 'timeOutAndLeave');
end

function timeOutAndLeave(g)
    if g.Index == 1
        expectError('timeout', 'for rank 2', @() barrier(g, 'Timeout', 0.1));
    else
        expectError('peerLost', 'rank 1', @() receive(g, 1));
    end
    g = shrink(g);
    if g.Index == 1
        clear g;
        gpuferry.importArray('noticed', 'Timeout', 60, 'Release', true);
    else
        expectError('peerLost', 'has died or left', @() barrier(g));
        gpuferry.exportArray(1, 'Name', 'noticed');
    end
end

function ctrlCHarmsNoJoinOrReceiveAndStopsACollective()
    skipUnless(isOctave(), 'MATLAB takes Ctrl-C only from a terminal');
    join = 'g = gpuferry.Group(''g'', 2, 2);';
    interrupt = 'useTimers(@() [], @() [], @pressCtrlC); ';
    session = Process({[interrupt join]
                       ['gpuferry.exportArray(1, ''Name'', ''again''); ' join]
                       [interrupt 'receive(g);']
                       'barrier(g); assert(receive(g) == 5); send(g, 6, 1);'
                       [interrupt 'allReduce(g, place(1));']
                       'g = shrink(g); allReduce(g, place(1)); clear g; exit(0);'}, '', true);
    gpuferry.importArray('again', 'Timeout', 60, 'Release', true);
    g = gpuferry.Group('g', 1, 2, 'Timeout', 60);
    barrier(g);
    send(g, 5, 2);
    assert(receive(g) == 6);
    expectError('peerLost', 'rank 2 of group "g" has given a collective up', @() receive(g, 2));
    expectArray(allReduce(shrink(g), place(1)), 2);
    expectSuccess(session);
end

function ctrlCBeforeACallCouldArrangeItsEndStopsTheRankToo()
    onRanks(2, 'testGroupFailures', 'abandonAFirstEntry');
end

function abandonAFirstEntry(g)
    if g.Index == 1
        replaceFunction('onCleanup', 'error(''test:interrupted'', ''Ctrl-C'');');
        failure = failureOf('barrier', {g});
        rmpath(fileparts(which('onCleanup')));
        assert(strcmp(failure.identifier, 'test:interrupted'));
        expectError('peerLost', 'gave a collective up', @() barrier(g));
    else
        expectError('peerLost', 'rank 1', @() receive(g, 1));
    end
    expectArray(allReduce(shrink(g), place(1)), 2);
end
